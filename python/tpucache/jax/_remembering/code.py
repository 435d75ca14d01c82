"""What a code object does, read from its bytecode."""

import dis
import functools
import hashlib
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_LOAD_GLOBAL, _IMPORT_NAME = dis.opmap["LOAD_GLOBAL"], dis.opmap["IMPORT_NAME"]
_OTHER_USES = {dis.opmap[name] for name in ("STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")}
_MOST_CACHED = 1 << 14


class Uses(NamedTuple):
    globals: frozenset[str]
    # As they are written, without the dots of a relative import.
    imports: frozenset[str]


@functools.lru_cache(_MOST_CACHED)
def uses(code: CodeType) -> Uses:
    """`dis` would take a millisecond for each function."""
    names, imports, high = set(), set(), 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            names.add(code.co_names[(high | low) >> 1])
        elif operation in _OTHER_USES:
            names.add(code.co_names[high | low])
        elif operation == _IMPORT_NAME:
            imports.add(code.co_names[high | low])
        high = (high | low) << 8 if operation == dis.EXTENDED_ARG else 0
    return Uses(frozenset(names), frozenset(imports))


def with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner(constant)


@functools.lru_cache(_MOST_CACHED)
def digest(code: CodeType) -> str:
    """It does not depend on where the code's file lies."""
    shape = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    text = repr((shape, names, _constant(code.co_consts))).encode()
    return hashlib.sha256(text + code.co_code + code.co_exceptiontable).hexdigest()[:32]


def _constant(value: object) -> str:
    if isinstance(value, tuple):
        return f"({','.join(map(_constant, value))})"
    if isinstance(value, frozenset):
        return f"{{{','.join(sorted(map(_constant, value)))}}}"
    return digest(value) if isinstance(value, CodeType) else repr(value)
