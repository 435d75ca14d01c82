"""Reads the private parts of a `jax.stages.Lowered`."""

from typing import Any


def module_name(module: Any) -> str:
    return str(module.operation.attributes["sym_name"].value)


def compiler_options(lowered: Any) -> dict[str, Any]:
    return dict(lowered._lowering._compiler_options_kvs)


def device_list(lowered: Any) -> Any:
    """The devices that the program is for, in order, or None if that is still open."""
    return lowered._lowering._device_list
