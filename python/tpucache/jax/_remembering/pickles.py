"""Pickles what a trace gave, with references for what the next process has one of its own of."""

import copyreg
import functools
import io
import pickle
import sys
from typing import Any

import jax

from .._internals.fit import src
from .comparable import Refusal
from .origins import attribute
from .values import Walk


def dumps(value: object, walk: Walk | None = None) -> bytes:
    """An object that the walk has met is stored as a reference to its like in the next process."""
    try:
        _Pickler(stream := io.BytesIO(), walk).dump(value)
    except Exception as error:
        raise Refusal(f"its result holds an object that cannot be stored: {error}") from None
    return stream.getvalue()


def dumps_faithfully(value: object, walk: Walk | None = None) -> bytes:
    """Refuses a value that holds an object for which a copy would not do."""
    if loads(pickled := dumps(value, walk), walk) != value:
        raise Refusal("its result holds an object that cannot be stored: a copy is not equal to it")
    return pickled


def loads(pickled: bytes, walk: Walk | None = None) -> Any:
    return _Unpickler(io.BytesIO(pickled), walk).load()


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, walk: Walk | None) -> None:
        super().__init__(stream)
        self._walk = walk

    def persistent_id(self, part: Any) -> object:
        if self._walk and (handle := self._walk.handle(part)):
            return "live", *handle
        kind: Any = type(part)
        if kind.__module__ == "builtins":
            return None
        if isinstance(part, jax.Device):
            return "device", part.client.platform, part.id
        if isinstance(part, src.lib.xla_client.Client):
            return "client", part.platform, None
        # Such as JAX's `AutoLayout`, which is known by its identity.
        name = _singletons(kind).get(id(part))
        return name and ("singleton", kind.__module__, name)

    def reducer_override(self, part: Any) -> Any:
        """JAX has one object for all equal types and meshes. By default, unpickling would write
        copies into the fields of that one, behind the backs of all who use it."""
        if _is_of_jax(kind := type(part)) and hasattr(kind, "__getnewargs_ex__"):
            return vars(copyreg)["__newobj_ex__"], (kind, *part.__getnewargs_ex__())
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, walk: Walk | None) -> None:
        super().__init__(stream)
        self._live = walk.live if walk else {}
        self._devices = functools.cache(
            lambda platform: {it.id: it for it in jax.devices(platform)}
        )

    def persistent_load(self, reference: Any) -> Any:
        match reference:
            case "live", digest, number:
                return self._live[digest, number]
            case "singleton", module, name:
                return attribute(module, name)
            case "device", platform, number:
                return self._devices(platform)[number]
        return jax.devices(reference[1])[0].client


def _is_of_jax(kind: type) -> bool:
    return str(kind.__module__).startswith(("jax.", "jaxlib."))


@functools.cache
def _singletons(kind: type) -> dict[int, str]:
    namespace = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    is_known_by_identity = vars(kind).get("__eq__") is None
    found = namespace.items() if is_known_by_identity else ()
    return {id(value): name for name, value in list(found) if type(value) is kind}
