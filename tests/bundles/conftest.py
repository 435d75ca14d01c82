"""The fixtures that these tests borrow, and a place for a bundle."""

import pytest

from jax_plugin.conftest import jax
from teams.conftest import shared, teams_file

__all__ = ["jax", "shared", "teams_file"]


@pytest.fixture
def bundle(cluster):
    return cluster.directory / "release 1.zip"
