"""The JAX plugin. With TPUCACHE_ADDR set it turns itself on, and a program needs none of this."""

# First of all: the import hook answers by loading the modules below, so none may be half done.
import jax  # noqa: F401

from ._agreement import agree_on
from ._plugin import install
from ._sharing import compile_all

__all__ = ["agree_on", "compile_all", "install"]
