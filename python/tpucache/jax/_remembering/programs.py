"""Which entry an executable came from, and loading it again without its module."""

import contextlib
import time
from collections import OrderedDict
from typing import Any, NamedTuple

from .. import _exclusions, _internals, _ranks
from .._cache import Cache
from .._flags import Flags
from .._internals import Executable
from .._plugin import Plugin
from .._store import compile_seconds, short_key
from .._wait import LONGEST_SECONDS
from . import jit
from .comparable import Refusal
from .constants import Constant, copied

_MOST_KNOWN = 4096


class Source(NamedTuple):
    name: str
    key: str
    options: Any


class Program(NamedTuple):
    source: Source
    # JAX's `UnloadedMeshExecutable`, without XLA's.
    unloaded: Any
    constants: list[Constant]
    # For a use through `lower`: the donated arguments, and the options given to `compile`.
    donated: tuple[int, ...] = ()
    compiler_options: Any = None


class Sources:
    """Keyed by `id`, since an executable takes no weak reference."""

    def __init__(self) -> None:
        self._known: OrderedDict[int, tuple[object, Source]] = OrderedDict()

    def note(self, executable: Executable, program: _internals.Program, key: str) -> None:
        source = Source(program.name, key, program.options)
        self._known[id(executable)] = executable.fingerprint, source
        self._known.move_to_end(id(executable))
        if len(self._known) > _MOST_KNOWN:
            self._known.popitem(last=False)

    def of(self, executable: Executable) -> Source:
        fingerprint, source = self._known.get(id(executable), (None, None))
        if source is None or fingerprint != executable.fingerprint:
            raise Refusal("its program is one that the cache leaves to JAX")
        return source


def load(plugin: Plugin, remembered: Program, trace_seconds: float) -> Executable:
    """XLA's executable. `trace_seconds` is how much later a rank that traces may come to vote."""
    (name, key, options), unloaded = remembered.source, remembered.unloaded
    program = _internals.Program(name, unloaded.backend, None, options, unloaded.device_list)
    if not program.loadable or not plugin.takes(program):
        raise Refusal("its program is one that the cache leaves to JAX")
    if why := _exclusions.why_not_cached(None, Flags()):
        raise Refusal(why)
    cache, started = plugin.cache, time.monotonic()
    executable, seconds = _find(cache, program, key)
    if vote := _ranks.vote_on(program, key):
        with cache.run.stopwatch.timing("waiting"):
            if not vote.to_load(seconds + trace_seconds, LONGEST_SECONDS):
                raise Refusal("another rank had to compile its program")
    spent = time.monotonic() - started
    cache.log.record(name, "hit", spent, "not traced", max(seconds + trace_seconds - spent, 0))
    cache.run.meet(program.backend)
    cache.run.loaded(name, seconds + trace_seconds - spent)
    return executable


def _find(cache: Cache, program: _internals.Program, key: str) -> tuple[Executable, float]:
    packs = cache.pack_reader(program.backend)
    with contextlib.suppress(RuntimeError):  # The lookup after the trace deals with a broken entry.
        if small := packs.find(key):
            again = lambda: it.serialized if (it := packs.find(key)) else None  # noqa: E731
            read = lambda: small.serialized  # noqa: E731
            return cache.load(program, read, again, (key, small.serialized)), small.compile_seconds
        if found := cache.store.find(key):
            again = lambda: cache.store.read(key)  # noqa: E731
            executable = cache.load(program, found.read, again, (key, found.uid))
            cache.run.used(short_key(key))
            return executable, compile_seconds(found)
    raise Refusal("its program is not in the cache")


def of_executable(sources: Sources, executable: Any, constants: list[Any]) -> Program:
    unloaded = jit.unloaded(executable)
    return Program(sources.of(executable.xla_executable), unloaded, copied(constants))
