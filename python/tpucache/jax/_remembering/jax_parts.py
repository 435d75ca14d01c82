"""Takes JAX's own objects apart."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec, Sharding

from .._internals.fit import find, src
from .comparable import Parts, Uncomparable, check_size

JITTED: Any = src.lib._jax.PjitFunction


def taker(kind: type) -> Callable[[Any], Parts] | None:
    return next((take for base, take in _TAKERS if base and issubclass(kind, base)), None)


def options(jit_info: Any) -> dict[str, Any]:
    """All that `jit` was given but for the function."""
    return {name: it for name, it in jit_info._asdict().items() if not name.startswith("fun_")}


def _array(array: Any) -> Parts:
    if array.is_deleted() or not (array.is_fully_addressable or array.is_fully_replicated):
        raise Uncomparable("an array that this process cannot read")
    check_size(array)
    with jax.transfer_guard("allow"):
        content = np.asarray(array)
    return [("", it) for it in (array.aval, array.sharding, array.committed, content)]


def _tree(tree: Any) -> Parts:
    """Each node is its kind, its number of children, its auxiliary data and its type."""
    nodes = tree.__getstate__()[1]
    shape = repr([node[:2] for node in nodes])
    return [("", shape), *(("", it) for node in nodes if node[0] for it in node[2:4])]


def _mesh(mesh: Mesh) -> str:
    devices = [] if mesh.empty else [_device(device) for device in mesh.devices.flat]
    return f"{mesh.abstract_mesh!r} {devices}"


def _device(device: Any) -> str:
    return f"{device.platform} {device.id}"


def _named(sharding: NamedSharding) -> Parts:
    rest = sharding.spec, sharding.memory_kind, sharding._logical_device_ids
    return [("mesh", sharding.mesh), ("", repr(rest))]


def _fields(*names: str) -> Callable[[Any], Parts]:
    return lambda value: [(name, getattr(value, name, None)) for name in names]


def _refuse(what: str) -> Callable[[Any], Parts]:
    def refuse(_: Any) -> Parts:
        raise Uncomparable(what)

    return refuse


# The first that fits is taken.
_TAKERS: list[tuple[Any, Callable[[Any], Parts]]] = [
    # One that has outlived its trace can only be asked for its type.
    (src.core.Tracer, _fields("aval")),
    (find("core.Ref"), _refuse("a mutable array")),
    (src.core.ShapedArray, lambda aval: f"{aval!r} {aval.sharding!r} {aval.memory_space}"),
    (src.core.AbstractValue, _refuse("not an array's type")),
    (src.array.ArrayImpl, _array),
    (find("prng.PRNGKeyArray") or find("random.prng.PRNGKeyArray"), _fields("aval", "_base_array")),
    (jax.ShapeDtypeStruct, _fields("shape", "dtype", "weak_type", "format", "is_ref")),
    (src.layout.Format, _fields("layout", "sharding")),
    (jax.tree_util.PyTreeDef, _tree),
    (JITTED, lambda jitted: [("", jitted._fun), *options(jitted._jit_info).items()]),
    (jax.Device, _device),
    (Mesh, _mesh),
    (NamedSharding, _named),
    (Sharding, lambda it: f"{it!r} {[_device(device) for device in it._device_assignment]}"),
    ((AbstractMesh, PartitionSpec, src.layout.Layout, src.dtypes.ExtendedDType), repr),
    (src.core.Primitive, lambda primitive: f"primitive {primitive.name}"),
    (src.config.State, _fields("value")),
    (src.config.Config, lambda _: "JAX's settings, which are in every key"),
]
