"""Skips the tracing of code whose version the user vouches for. The plugin works without this.

    hooks      takes JAX's calls, `lower` and `eval_shape` to a `Call`
    call       skips or traces, and learns from each trace
    guards     what a trace has read, as `watch` saw it and `values` digests it
    records    what is remembered, as entries of the cache

Nothing else is imported, and JAX is not touched, until a version has been given.
"""

from collections.abc import Iterable
from typing import TypeVar

from . import settings

_Jitted = TypeVar("_Jitted")


def remember(jitted: _Jitted, version: str, *, ignore: Iterable[str] = ()) -> _Jitted:
    """Lets later runs skip the tracing of a function of `jax.jit`, `nnx.jit` or `eqx.filter_jit`.

    `version` must change with all that the function's traces depend on. `ignore` names attributes
    and variables that they do not depend on, as TPUCACHE_IGNORE does. Returns `jitted` itself.
    """
    from . import hooks

    hooks.vouch(jitted, settings.vouch_for_one(version, ignore))
    return jitted


def start_if_asked() -> None:
    if settings.vouch_for_all():
        from . import hooks

        hooks.install()
