"""The cache on a JAX that the plugin does not fit: gets and puts through its cache object."""

import threading
import time

import jax

from . import _exclusions, _internals, _ranks, _settings
from ._cache import Cache
from ._cache_writer import basic_notes
from ._flags import Flags
from ._internals import Executable, Program, cache_object, files, reporting
from ._settings import Mode
from ._store import compile_seconds, short_key

WHAT_IS_LOST = (
    "It gets and puts programs, but each process compiles what it misses, misses are not "
    "explained, and neither small programs nor, on CPU and GPU, those that span processes are kept"
)


class _Lookup(threading.local):
    """The state of this thread's current program, across JAX's calls for its key, get and put."""

    wanted = True
    # The key of the entry that JAX was given, if it was.
    key = ""
    # The uid of the entry that was found. If JAX puts all the same, that entry did not load.
    found: int | None = None
    # When JAX was given the entry, and how long that had taken to compile.
    loading = 0.0, 0.0


class Limited:
    def __init__(self, cache: Cache, under_way: Program | None) -> None:
        self._cache = cache
        self._lookup = _Lookup()
        cache_object.follow(self._on_key, self._choose, self._on_load)
        if under_way:
            self._on_key(under_way)

    def get(self, key: str) -> bytes | None:
        flags, store, directory = Flags(), self._cache.store, self._cache.directory
        self._lookup.key = flags.corrected(key)
        found = store.find(self._lookup.key, counted=True)
        self._lookup.found = found.uid if found else None
        if _settings.mode() is Mode.REFRESH or _settings.checks_contents():
            return None
        if not found or (serialized := store.verified(found)) is None:
            self._lookup.key = ""
            return None if flags.mislead_jax else directory.get(key)
        seconds = compile_seconds(found)
        if directory.usable and not flags.mislead_jax:
            directory.put_after_hit(key, seconds, lambda: found.read())
        self._cache.log.record(_function(key), "hit", 0, saved=seconds)
        self._cache.run.used(short_key(self._lookup.key))
        self._lookup.loading = time.monotonic(), seconds
        return files.encode(serialized, seconds, quickly=True)

    def put(self, key: str, content: bytes) -> None:
        flags, replaces = Flags(), self._lookup.found
        serialized, seconds = files.decode(content)
        self._cache.log.record(_function(key), "compiled", seconds)
        self._cache.run.compiled(_function(key))
        if not flags.mislead_jax:
            self._cache.directory.put(key, content)
        key = flags.corrected(key)
        if _settings.checks_contents() and (stored := self._cache.store.read(key)):
            reporting.check_contents(key, stored, serialized)
        elif _settings.mode() is not Mode.READ_ONLY:
            self._cache.store.put(key, serialized, basic_notes(seconds), replaces)
            self._cache.run.used(short_key(key), compiled=True)

    def _on_key(self, program: Program | None) -> None:
        if program:
            excluded = _exclusions.why_left_to_jax(program) or _ranks.must_agree(program)
        else:
            excluded = jax.process_count() > 1 and jax.default_backend() != "tpu"
        self._lookup.wanted = not (excluded or _exclusions.why_not_cached(program, Flags()))

    def _choose(self) -> "Limited | None":
        off = _settings.disabled() or _settings.why_caching_is_off()
        self._lookup.key = ""
        return self if self._lookup.wanted and not off else None

    def _on_load(self, executable: Executable) -> None:
        store, key = self._cache.store, self._lookup.key
        if key:
            _internals.note_source(executable, lambda: store.read(key))
            began, seconds = self._lookup.loading
            self._cache.run.loaded(_function(key), seconds - (time.monotonic() - began))


def _function(key: str) -> str:
    return key.rpartition("-")[0]
