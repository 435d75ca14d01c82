"""The state of the process that a trace has read, and whether it is still the same."""

import contextlib
import functools
import hashlib
import os
import stat
import sys
import threading
import types
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from . import code
from .comparable import MOST_BYTES, Refusal
from .jax_parts import JITTED
from .origins import Origin, attribute, is_fixed, origin, users_modules
from .values import Walk, hashed
from .watch import Seen

# A global with its module and name; a variable or a file with its name; a source with its module
# and, if the trace imports it, its file; or a class with its name.
Probe = tuple[Literal["global", "variable", "file", "source", "class"], str, str]

# The value of what is in a module that a trace has yet to import. It equals any other.
_NOT_IMPORTED = "<not imported>"
_UNSET = "<unset>"
_MOST_PAST_VALUES = 64
# What packages keep for themselves, and what leaves no mark on a program: counters and contexts
# that every trace changes, registries that lead to every class there is, and names for a profiler.
_BOOKKEEPING = {
    "flax": {
        *("uuid", "GRAPH_CONTEXT", "GRAPH_REGISTRY"),
        *("JAX_PYTREE_REGISTRY", "PYTREE_REGISTRY", "_STATE_DICT_REGISTRY"),
    },
    "maxtext": {"_MODULE_SCOPE_NAMES", "_WRAPPED_CALL_FUNCS"},
}


class Reading(NamedTuple):
    values: dict[Probe, str]
    # What caches may hold: an `lru_cache` its items, and JAX its traces from older values.
    cached: frozenset[str]

    def probes(self) -> list[Probe]:
        return [probe for probe in self.values if probe[0] != "class"]

    def changed_since(self, earlier: "Reading") -> str | None:
        """The first thing that both have read, and that has changed."""
        for probe, old in earlier.values.items():
            if (new := self.values.get(probe, old)) != old and _NOT_IMPORTED not in (old, new):
                return name_of(probe)
        return None

    def differs_from(self, recorded: "Reading") -> str | None:
        """A cache that holds less is as good: what it lacks is worked out from guarded values."""
        if changed := self.changed_since(recorded):
            return changed
        return (
            None if self.cached <= recorded.cached else "a value in an `lru_cache` or inner `jit`"
        )


def name_of(probe: Probe) -> str:
    kind, first, second = probe
    return {
        "global": f"`{second}`" if first == "__main__" else f"`{first}.{second}`",
        "source": f"the source of `{first}`",
    }.get(kind, f"the {kind} `{first}`")


def probes_of(seen: Seen) -> set[Probe]:
    probes: set[Probe] = {("file", path, "") for path in seen.files}
    probes |= {("variable", it, "") for it in seen.variables if not it.startswith("TPUCACHE_")}
    probes |= {("source", *it) for it in seen.imported.items() if not is_fixed(it[0])}
    for body, module, in_closure in list(seen.code.values()):
        probes.update(_probes_of_code(body, module, in_closure))
    return {probe for probe in probes if not _is_bookkeeping(probe)}


def _is_bookkeeping(probe: Probe) -> bool:
    return probe[2] in _BOOKKEEPING.get(probe[1].partition(".")[0], ())


def _probes_of_code(
    body: types.CodeType, module: str, in_closure: list[types.ModuleType]
) -> Iterator[Probe]:
    if "argv" in body.co_names:
        yield "global", "sys", "argv"
    # The place where the code is defined, where a monkeypatch would put another.
    home = body.co_qualname.partition(".<")[0]
    if is_fixed(module):
        if module.startswith("jax.") and home[0] != "<":
            yield "global", module, home
        return
    yield "source", module, ""
    names, imports = code.uses(body)
    if names & {"eval", "globals"} and origin(module) is Origin.USER:
        names |= vars(sys.modules[module]).keys()
    names |= {home.partition(".")[0]}
    yield from (("global", module, name) for name in names if not name.startswith(("<", "__")))
    packages = [".".join(module.split(".")[:depth]) for depth in range(module.count(".") + 2)]
    imported = [sys.modules.get(f"{at}.{name}".strip(".")) for name in imports for at in packages]
    imported += [sys.modules.get(name.partition(".")[0]) for name in imports]
    mentioned = {*body.co_names, *(it for it in body.co_consts if type(it) is str)}
    # Of any module that the code can get at, it may read the attributes whose names it has.
    due, done = [*(attribute(module, name) for name in names), *imported, *in_closure], set()
    while due:
        if isinstance(held := due.pop(), types.ModuleType) and id(held) not in done:
            done.add(id(held))
            for name in vars(held).keys() & mentioned:
                if not name.startswith("__"):
                    due.append(vars(held)[name])
                    yield "global", vars(held)["__name__"], name


class Ledger:
    """What this process's traces have read so far.

    JAX keeps the traces of inner functions, and a later trace uses them without running their code.
    So it depends on all that the earlier ones have read, with the values of that time.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._probes: set[Probe] = set()
        self._past: defaultdict[Probe, set[str]] = defaultdict(set)
        # JAX gives a trace only the inner traces of its own era.
        self.era = 1

    def with_earlier(self, probes: set[Probe]) -> set[Probe]:
        with self._lock:
            self._probes |= probes
            return self._probes | {("source", name, "") for name, _ in users_modules()}

    def note(self, reading: Reading) -> None:
        with self._lock:
            for probe, value in reading.values.items():
                if value != _NOT_IMPORTED and len(self._past[probe]) < _MOST_PAST_VALUES:
                    self._past[probe].add(value)

    def start_era(self) -> None:
        """After a trace that cannot be guarded, so that later ones can."""
        with self._lock:
            self.era += 1
            self._probes.clear()
            self._past.clear()

    def read(self, probes: Iterable[Probe], walk: Walk) -> Reading:
        values = {probe: _value(probe, walk) for probe in sorted(probes)}
        values |= {("class", name, ""): digest for name, digest in walk.classes.items()}
        with self._lock:
            older = [
                hashed(repr((probe, old)))
                for probe, value in values.items()
                for old in self._past.get(probe, ())
                if old != value != _NOT_IMPORTED
            ]
        return Reading(values, frozenset([*walk.cached, *older]))


def _value(probe: Probe, walk: Walk) -> str:
    kind, first, second = probe
    if kind == "global":
        if first not in sys.modules:
            return _NOT_IMPORTED
        value = attribute(first, second, _UNSET)
        if is_fixed(first) and second not in ("argv", "FLAGS") and (name := _stock_name(value)):
            return name
        if walk.is_ignored(f"{first}.{second}"):
            return _UNSET
        return walk.digest(value, second, origin(first))
    if kind == "source":
        path = attribute(first, "__file__") or second
        return _source(path) if path and isinstance(path, str) else _NOT_IMPORTED
    if walk.is_ignored(first):
        return _UNSET
    return _file(first) if kind == "file" else hashed(repr(os.environ.get(first)))


def _stock_name(value: Any) -> str | None:
    """What a fixed module holds is known by name, unless somebody else has put it there."""
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, str | int | float | functools.partial | types.MethodType):
        return None
    if type(value) is JITTED:
        value = value._fun
    if type(value) is types.FunctionType:
        is_stock = is_fixed(value.__globals__.get("__name__")) and is_fixed(value.__module__)
        return f"{value.__qualname__} {value.__code__.co_firstlineno}" if is_stock else None
    if not is_fixed(getattr(value, "__module__", None) or type(value).__module__):
        return None
    return f"{type(value).__name__} {getattr(value, '__name__', '')}"


@functools.lru_cache(maxsize=1 << 14)
def _source(path: str) -> str:
    """A module is read once, as Python reads it once."""
    return _file(path) if path.endswith(".py") else "<compiled>"


def _file(path: str) -> str:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MOST_BYTES:
            raise Refusal(f"it reads `{path}`, which is too large to compare, or no plain file")
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return "<unreadable>"
