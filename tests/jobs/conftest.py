"""The fixture that starts JAX processes."""

from jax_plugin.conftest import jax

__all__ = ["jax"]
