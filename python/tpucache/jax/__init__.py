"""The JAX plugin. With TPUCACHE_ADDR set it turns itself on, and a program needs none of this."""

# JAX comes first: importing it makes the hook load the modules below, so none may be half loaded.
import jax  # noqa: F401

from ._agreement import agree_on
from ._gate import NotCached
from ._plugin import install, stats
from ._remembering import remember, start_if_asked
from ._sharing import compile_all

__all__ = ["NotCached", "agree_on", "compile_all", "install", "remember", "stats"]

start_if_asked()
