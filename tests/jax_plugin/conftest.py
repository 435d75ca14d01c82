"""The fixture that starts JAX processes."""

import pytest

from harness import Cluster
from jax_plugin.processes import Jax


@pytest.fixture
def jax(cluster: Cluster) -> Jax:
    return Jax(cluster)
