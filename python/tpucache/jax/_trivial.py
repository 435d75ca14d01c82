"""The guess at whether a program is too quick for an entry, and so not worth a lease."""

import jax

from . import _settings
from ._internals import Program

# A program is taken for trivial if it is this short and has none of these, any one of which can
# keep XLA busy for seconds. A wrong guess costs a duplicate compile or a short wait.
_TRIVIAL_OPERATIONS = 64
_COSTLY = ("convolution", "custom_call", "dot_general", "fft", "sort", "top_k", "while")


def looks_trivial(program: Program) -> bool:
    """Whether the compile will probably end below JAX's threshold, with nothing to wait for."""
    if _settings.min_compile_seconds() <= 0:
        return False
    return _is_short(program)


def is_jax_operation(program: Program) -> bool:
    """Whether this is one of the programs by which JAX runs an operation outside any `jit`."""
    name = program.name.removeprefix("jit_").lstrip("_")
    is_of_jax = name in vars(jax.numpy) or hasattr(jax.lax, f"{name}_p")
    return is_of_jax and _is_short(program)


def _is_short(program: Program) -> bool:
    operations = program.operations(limit=_TRIVIAL_OPERATIONS + 1)
    return len(operations) <= _TRIVIAL_OPERATIONS and not any(
        name.endswith(_COSTLY) for name in operations
    )
