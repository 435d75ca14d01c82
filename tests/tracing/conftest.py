"""The fixtures that start JAX processes."""

import pytest

from jax_plugin.conftest import jax
from tracing.runs import Runs

__all__ = ["jax"]


@pytest.fixture
def runs(jax, node):
    return Runs(jax, node, XLA_FLAGS="--xla_force_host_platform_device_count=2")
