"""The arguments of a lowered program, in words like JAX's: `f32[8,128] sharded [{data:4}, {}]`."""

import re
from typing import Any

_ELEMENTS = {"i1": "bool", "complex<f32>": "c64", "complex<f64>": "c128"}
# An array that `device_put` or a restore has committed to its devices, and that is not split.
_PLACED = "placed on a device"
_DONATED = ("jax.buffer_donor", "tf.aliasing_output")
_SETTINGS = {"mhlo.memory_kind": "in memory", "mhlo.layout_mode": "with layout"}


def argument_types(module: Any) -> list[str]:
    """One for each array that the program takes. JAX has dropped those that it does not use."""
    symbols = {op.attributes["sym_name"].value: op.attributes for op in module.body.operations}
    main = symbols["main"]
    inputs = main["function_type"].value.inputs
    attributes = main["arg_attrs"] if "arg_attrs" in main else [()] * len(inputs)
    return [
        " ".join(filter(None, (_shape(str(given)), _sharding(its, symbols), _rest(its))))
        for given, its in zip(inputs, attributes, strict=True)
    ]


def _shape(tensor: str) -> str:
    if not (match := re.fullmatch(r"tensor<((?:[\d?]+x)*)(.*)>", tensor)):
        return tensor
    element = _ELEMENTS.get(match[2], re.sub("^ui", "u", match[2]))
    return f"{element}[{match[1].rstrip('x').replace('x', ',')}]"


def _sharding(attributes: Any, symbols: dict[str, Any]) -> str:
    if "mhlo.sharding" in attributes:
        text = attributes["mhlo.sharding"].value
        return _PLACED if text == "{replicated}" else f"sharded {text}"
    text = str(attributes["sdy.sharding"]) if "sdy.sharding" in attributes else ""
    if not (match := re.fullmatch(r'#sdy.sharding<@(\w+), (.*".*)>', text)):
        return _PLACED if text else ""
    sizes = dict(re.findall(r'"([^"]*)"=(\d+)', str(symbols[match[1]]["mesh"])))
    return "sharded " + re.sub(r'"([^"]*)"', lambda axis: f"{axis[1]}:{sizes[axis[1]]}", match[2])


def _rest(attributes: Any) -> str:
    words = [f"{text} {attributes[it].value}" for it, text in _SETTINGS.items() if it in attributes]
    return " ".join(words + ["donated"] * any(name in attributes for name in _DONATED))
