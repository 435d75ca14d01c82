"""The guess at whether a program is too quick to be stored, and so not worth the cache's time."""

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
    operations = program.operations(limit=_TRIVIAL_OPERATIONS + 1)
    return len(operations) <= _TRIVIAL_OPERATIONS and not any(
        name.endswith(_COSTLY) for name in operations
    )
