"""The fixtures that start JAX processes, and `tpucache run`."""

from contextlib import closing

import pytest

from cli.home import Home
from jax_plugin.conftest import jax

__all__ = ["home", "jax"]


@pytest.fixture
def home(cluster):
    with closing(Home(cluster, cluster.directory / "home")) as home:
        home.path.mkdir()
        yield home
