"""Lets a job save an executable that it got from the cache.

XLA's CPU back end serializes a loaded executable without its code, and says nothing. So such an
executable is saved as the bytes that it was loaded from, which are read again for the purpose.
"""

from collections.abc import Callable
from typing import Any

from .program import Executable
from .wrapping import wrap

Source = Callable[[], bytes | None]

# Keyed by `id`, since an executable takes no weak reference. A new one with that id replaces it.
_sources: dict[int, tuple[object, Source]] = {}


def note_source(executable: Executable, source: Source) -> None:
    if executable.client.platform == "cpu":
        _sources[id(executable)] = executable.fingerprint, source


def mend_saving() -> None:
    def serialize(stock: Callable[..., bytes], *arguments: Any) -> bytes:
        executable = arguments[-1]
        fingerprint, source = _sources.get(id(executable), (None, None))
        if source is None or fingerprint != executable.fingerprint:
            return stock(*arguments)
        if (serialized := source()) is None:
            raise RuntimeError(
                "tpucache: this executable came from a cache that no longer gives it, and XLA "
                "cannot serialize a loaded CPU executable. Run again with TPUCACHE_MODE=refresh."
            )
        return serialized

    def compile_and_load(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Executable:
        executable = stock(*args, **kwargs)
        _sources.pop(id(executable), None)
        return executable

    wrap("lib._jax.Client.serialize_executable", serialize)
    wrap("lib._jax.LoadedExecutable.serialize", serialize)
    wrap("lib._jax.Client.compile_and_load", compile_and_load)
