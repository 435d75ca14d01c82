"""Takes an object apart into all that could make a trace come out differently."""

import collections
import contextvars
import copyreg
import enum
import functools
import gc
import hashlib
import logging
import os
import pathlib
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from . import code, jax_parts
from .comparable import Parts, Uncomparable, check_size
from .origins import attribute, is_fixed, module_of

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
# These say nothing of what a class does, and Python fills some in when they are first asked for.
_BOOKKEEPING = {
    *("__abstractmethods__", "__annotate_func__", "__annotations__", "__annotations_cache__"),
    *("__dict__", "__doc__", "__firstlineno__", "__orig_bases__", "__orig_class__"),
    *("__parameters__", "__signature__", "__slotnames__", "__static_attributes__", "__weakref__"),
    "_abc_impl",
}


def parts(value: Any) -> Parts:
    kind: Any = type(value)
    return _taker(kind)(value)


def parts_of_class(kind: type) -> Parts:
    # Pydantic derives these from the rest, and puts addresses in them.
    own = [it for it in _attributes(vars(kind)) if not it[0].startswith("__pydantic_")]
    return [("", kind.__qualname__), ("", kind.__bases__), *own]


def cached_items(function: Any) -> Iterator[tuple[Any, ...]]:
    """The keys and results in an `lru_cache`, which shows them only to the garbage collector."""
    held = [it for it in gc.get_referents(function) if it is not vars(function)]
    table = next(it for it in reversed(held) if isinstance(it, dict))
    items = list(table.items())
    if function.cache_parameters()["maxsize"] is not None:
        # Each link of its list shows a key, a result and its own type.
        items = [(held[at], held[at + 1]) for at in range(1, 3 * len(items), 3)]
    for key, result in items:
        # A bare object stands before the keywords.
        yield [it for it in key if type(it) is not object] if type(key) is tuple else key, result


@functools.lru_cache(maxsize=4096)
def _taker(kind: type) -> Callable[[Any], Parts]:
    if kind is dict:
        return _mapping
    if issubclass(kind, enum.Enum):
        return lambda it: [("", kind), ("", it._name_), ("", it._value_)]
    if taker := jax_parts.taker(kind):
        return taker
    for base in kind.__mro__:
        if taker := _TAKERS.get(base) or _BY_NAME.get(f"{base.__module__}.{base.__qualname__}"):
            return taker
        if _is_native(base):
            break
    return _reduced if base is not object else _instance


def _is_native(kind: type) -> bool:
    is_of_python = kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
    return not is_of_python or isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)


def _attributes(namespace: Any) -> list[tuple[str, Any]]:
    kept = [(str(name), it) for name, it in list(namespace.items()) if name not in _BOOKKEEPING]
    return sorted(kept, key=lambda pair: pair[0])


def _instance(value: Any) -> list[tuple[str, Any]]:
    """`__getstate__` may leave out what a trace reads, so it is not asked."""
    kind: Any = type(value)
    state: Any = object.__getstate__(value) if _slots(kind) else None
    slots = state[1] if isinstance(state, tuple) else {}
    try:
        own = object.__getattribute__(value, "__dict__")
    except AttributeError:
        own = {}
    found = {name: it for name, it in (own | slots).items() if name not in _derived(kind)}
    return [("", type(value)), *_attributes(found)]


@functools.lru_cache(maxsize=4096)
def _slots(kind: type) -> bool:
    return any(vars(base).get("__slots__") for base in kind.__mro__)


@functools.lru_cache(maxsize=4096)
def _derived(kind: type) -> frozenset[str]:
    """The attributes in which JAX's own objects keep what they have worked out."""
    members = (
        it for base in kind.__mro__ if is_fixed(base.__module__) for it in vars(base).items()
    )
    return frozenset(name for name, it in members if isinstance(it, functools.cached_property))


def _with_instance(take: Callable[[Any], Iterable[tuple[str, Any]]]) -> Callable[[Any], Parts]:
    """For a built-in type, whose subclasses may have attributes as well."""
    return lambda value: [*take(value), *_instance(value)]


def _sequence(value: Any) -> Iterator[tuple[str, Any]]:
    items = list((tuple if isinstance(value, tuple) else list).__iter__(value))
    return zip(getattr(type(value), "_fields", None) or [""] * len(items), items, strict=False)


def _mapping(value: Any) -> Iterator[tuple[str, Any]]:
    # An `OrderedDict` keeps its order apart.
    is_plain = isinstance(value, dict) and not isinstance(value, collections.OrderedDict)
    for key, item in list(dict.items(value) if is_plain else value.items()):
        if type(key) is str and key:
            yield key, item
        else:
            yield from (("", key), ("", item))
    if isinstance(value, collections.defaultdict):
        yield "", value.default_factory


def _function(function: types.FunctionType) -> Parts:
    own = vars(function)
    if "registry" in own and is_fixed(module_of(function.__globals__)):  # Of `singledispatch`.
        return [("registry", own["registry"])]
    module, body = module_of(function.__globals__), function.__code__
    found = [("", code.digest(body)), ("", module), ("", function.__name__), *_attributes(own)]
    found += [("", function.__defaults__), ("", function.__kwdefaults__)]
    cells = zip(body.co_freevars, function.__closure__ or (), strict=True)
    found += _as_once_called({name: _content(cell) for name, cell in cells}, module or "").items()
    if module is None:  # No guard could find these globals again.
        names = sorted({name for it in code.with_inner(body) for name in code.uses(it).globals})
        found += [(name, function.__globals__.get(name)) for name in names]
    return found


def _content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return "an empty cell"


def _as_once_called(closure: dict[str, Any], module: str) -> dict[str, Any]:
    """Two kinds of function rewrite their closures when they are first called, to no effect."""
    if module.startswith("optax.schedules."):
        return {name: float(it) if type(it) is int else it for name, it in closure.items()}
    if module == "jax._src.shard_map" and {"mesh", "axis_names"} <= closure.keys():
        mesh = closure["mesh"] or jax.sharding.get_abstract_mesh()
        return closure | {"mesh": mesh, "axis_names": set(closure["axis_names"] or mesh.axis_names)}
    return closure


def _builtin(function: Any) -> Parts:
    owner = getattr(function, "__self__", None)
    name = f"{getattr(function, '__module__', '')}.{function.__qualname__}"
    return name if owner is None or isinstance(owner, types.ModuleType) else [(name, owner)]


def _module(module: types.ModuleType) -> Parts:
    if name := module_of(vars(module)):
        return f"module {name}"
    return [(name, it) for name, it in _attributes(vars(module)) if not name.startswith("__")]


def _array(array: np.ndarray[Any, Any]) -> Parts:
    check_size(array)
    plain = np.asarray(array)
    content = plain.tolist() if plain.dtype.hasobject else hashlib.sha256(plain.tobytes()).digest()
    return [("", content), ("", array.shape), ("", array.dtype), *_instance(array)]


def _generator(generator: Any) -> Parts:
    """The watch sees to it that a trace draws nothing from the process's own generators."""
    is_shared = generator is attribute("random", "_inst") or generator is attribute(
        "numpy.random.mtrand", "_rand"
    )
    return "the shared generator" if is_shared else _reduced(generator)


def _reduced(value: Any) -> Parts:
    """What a type that is written in C gives to `pickle`."""
    if any(value is it for it in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
        return "a standard stream"
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        reduced: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:
        raise Uncomparable(f"a {type(value).__name__}") from None
    if isinstance(reduced, str):
        return reduced
    return [("", list(it) if at > 2 and it else it) for at, it in enumerate(reduced[:5])]


def _of(*names: str) -> Callable[[Any], Parts]:
    return lambda value: [*(("", getattr(value, name)) for name in names), ("", type(value))]


def _scalar(kind: Any) -> Callable[[Any], Parts]:
    return _with_instance(lambda value: [("", kind.__repr__(value))])


_TAKERS: dict[type, Callable[[Any], Parts]] = {
    **{kind: _scalar(kind) for kind in (bytes, complex, float, int, str)},
    **dict.fromkeys((list, tuple), _with_instance(_sequence)),
    **dict.fromkeys(
        (dict, collections.OrderedDict, collections.defaultdict), _with_instance(_mapping)
    ),
    **dict.fromkeys((classmethod, staticmethod), _of("__func__")),
    **dict.fromkeys((types.GetSetDescriptorType, types.MemberDescriptorType), _of("__name__")),
    **dict.fromkeys((random.Random, np.random.RandomState), _generator),
    **dict.fromkeys((np.dtype, np.ufunc, types.UnionType), repr),
    **dict.fromkeys((os._Environ, logging.Logger, logging.Handler), lambda it: type(it).__name__),
    contextvars.ContextVar: lambda variable: [(variable.name, variable.get(None))],
    functools.partial: lambda it: [
        ("", it.func),
        ("", it.args),
        *_mapping(it.keywords),
        *_instance(it),
    ],
    np.generic: lambda scalar: f"{scalar.dtype!r} {scalar.tobytes().hex()}",
    np.ndarray: _array,
    pathlib.PurePath: repr,
    property: _of("fget", "fset", "fdel"),
    threading.local: lambda local: [("", type(local)), *_attributes(vars(local))],
    types.BuiltinFunctionType: _builtin,
    types.CodeType: code.digest,
    types.FunctionType: _function,
    types.MappingProxyType: _mapping,
    types.MethodType: lambda method: [("", method.__func__), ("self", method.__self__)],
    types.ModuleType: _module,
    types.SimpleNamespace: _instance,
    weakref.ref: lambda reference: [("", weakref.ref.__call__(reference))],
}
# Types that have no public name, or whose package may not be there.
_BY_NAME: dict[str, Callable[[Any], Parts]] = {
    "absl.flags._flagvalues.FlagHolder": lambda it: [(it.name, it._flagvalues[it.name].value)],
    "absl.flags._flagvalues.FlagValues": lambda it: [(name, it[name].value) for name in sorted(it)],
    "dataclasses.Field": lambda field: [(field.name, (field.default, field.default_factory))],
    "functools._lru_cache_wrapper": lambda cached: [("", cached.__wrapped__)],
    "functools.cached_property": _of("func"),
    "inspect.Signature": lambda signature: " ".join(signature.parameters),
    "typing._Final": repr,
    "typing.TypeVar": repr,
}
