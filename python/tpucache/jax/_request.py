"""One program's way through the cache: find it or compile it, in step with the other ranks."""

import contextlib
import time
from collections.abc import Iterator

from . import _exclusions, _gate, _internals, _ranks, _settings
from ._cache import Cache
from ._cache_writer import CacheWriter
from ._internals import Executable, Program, cache_object, reporting
from ._keys import Keys
from ._miss import OUT_OF_REACH, Miss
from ._search import IN_DIRECTORY, Hit, Search
from ._settings import Mode
from ._store import short_key
from ._trivial import looks_trivial
from ._wait import Postponed, Wait, resumed_wait


class Request:
    """JAX calls `look_up`, then `compile` if that found nothing, and `close` in any case."""

    def __init__(self, program: Program, cache: Cache) -> None:
        self._program = program
        self._cache = cache
        self._run = cache.run
        self._run.meet(program.backend)
        self._began = time.monotonic(), self._run.stopwatch.own_share()
        self._wait = resumed_wait.get() or Wait()
        self._started = self._wait.began or time.monotonic()
        self._keys = Keys(program)
        self._excluded = _exclusions.why_not_cached(program, self._keys.flags)
        if not program.storable:
            self._excluded = "this JAX cannot cache a program with host callbacks"
        self._trivial = not resumed_wait.get() and looks_trivial(program)
        self._vote = _ranks.vote_on(program, self._keys.own)
        self._miss = Miss(program, self._keys, cache.store)
        self._search = Search(program, self._keys, cache, self._miss, self._wait)
        # Whether the program was found, and is compiled only because another rank must.
        self._outvoted = False

    def close(self) -> None:
        self._search.close()

    def look_up(self) -> tuple[Executable, float] | None:
        with self._against_on_error():
            if reason := self._why_not_read():
                self._miss.cause = reason
                return None
            if not (hit := self._search.run(trivial=self._trivial, vote=self._vote)):
                return None
            self.close()
            if not self._all_load(hit.compile_seconds):
                self._outvoted = True
                self._miss.cause = "another rank had to compile it"
                return None
        self._record(hit)
        self._tell_listeners(hit.executable)
        return hit.executable, hit.compile_seconds

    def compile(self) -> Executable:
        with self._run.stopwatch.timing("compiling"):
            executable = self._compile()
        self._run.compiled(self._program.name)
        self._tell_listeners(executable)
        return executable

    def _tell_listeners(self, executable: Executable) -> None:
        for listener in self._cache.listeners if not self._excluded else ():
            listener(executable, self._program, self._keys.own)

    def _compile(self) -> Executable:
        # Only a CPU rank can compile for the others, since GPU ranks compile together.
        for_others = self._vote and self._search.lease and self._program.platform == "cpu"
        if self._vote and for_others:
            self._vote.announce_compile()
        elif self._vote:
            self._vote.against()
        if not self._cache.store.answers:
            self._miss.cause = self._miss.cause or OUT_OF_REACH
        with self._against_on_error():
            _gate.check(self._program.name, lambda: self._miss.conclude(None, explain=True))
            if not self._trivial and self._cache.store.has_a_node:
                self._miss.announce()
            started = time.monotonic()
            fresh = self._program.compile()
            seconds = time.monotonic() - started
            awaited = self._cache.store.is_awaited(self._search.lease)
            stored = self._keep(fresh, seconds, awaited)
            if stored or self._outvoted:
                self._run.used(short_key(self._keys.own), compiled=True)
            self.close()  # Releases the lease now, so that waiters are not held up by the rest.
            self._tell_jax(fresh, seconds)
            log = self._cache.log
            why = self._miss.conclude(seconds, explain=log.would_log(seconds))
            # Only XLA's time is logged. A long wait or a hung node has had its own warning.
            log.record(self._program.name, "compiled", seconds, why)
            if for_others and stored and (loaded := self._reload(stored, seconds)):
                return loaded
        return self._in_step(fresh, self._vote, seconds if awaited else 0) if self._vote else fresh

    def _in_step(self, fresh: Executable, vote: _ranks.Vote, wait_seconds: float) -> Executable:
        if vote.against() or self._program.platform != "cpu":
            with self._run.stopwatch.timing("waiting"):
                vote.compiled(wait_seconds)
            return fresh
        # All have loaded this program before, and the others do so again.
        serialized = fresh.serialize()
        _internals.note_source(loaded := self._program.load(serialized), lambda: serialized)
        return loaded

    def _why_not_read(self) -> str | None:
        if self._excluded:
            return self._excluded
        if _settings.mode() is Mode.REFRESH:
            return "TPUCACHE_MODE=refresh"
        if not self._program.loadable:
            return "a client without devices cannot load"
        if _settings.checks_contents():
            return "jax_compilation_cache_check_contents is set"
        return None

    def _keep(self, fresh: Executable, seconds: float, awaited: bool) -> bytes | None:
        if self._excluded:
            self._miss.threshold = 0  # However quick it was, that is not why it misses.
        if self._excluded or self._outvoted:
            return None
        replaces = self._search.broken
        if _settings.mode() is Mode.REFRESH:
            self._cache.pack_reader(self._program.backend).discard(self._keys.own)
            replaces = old.uid if (old := self._cache.store.find(self._keys.own)) else None
        writer = CacheWriter(self._program, self._keys, self._cache, self._miss)
        needed = awaited or replaces is not None
        return writer.write(fresh, seconds, needed=needed, replaces=replaces)

    def _tell_jax(self, fresh: Executable, seconds: float) -> None:
        """Lets JAX write its directory and count the miss, or log why it does neither."""
        under_threshold = seconds < _settings.min_compile_seconds()
        counts = seconds >= self._miss.threshold or _settings.keeps_small_programs()
        writes = self._cache.directory.usable and self._keys.of_files and not self._excluded
        if writes or (under_threshold and not counts):
            with cache_object.replaced_by(directory := _PutRecorder(self._cache.directory)):
                self._program.write_as_jax_would(fresh, seconds)
            counts &= not directory.was_written
        if counts and self._program.storable:
            reporting.count_miss()

    def _reload(self, serialized: bytes, seconds: float) -> Executable | None:
        """Loads the program that this rank has just stored, if all other ranks load it too."""
        store, key = self._cache.store, self._keys.own
        if self._vote and self._vote.is_lost:
            return None
        try:
            loaded = self._program.load(serialized)
        except RuntimeError:
            return None
        _internals.note_source(loaded, lambda: store.read(key))
        return loaded if self._all_load(seconds) else None

    def _all_load(self, compile_seconds: float) -> bool:
        if not self._vote:
            return True
        with self._run.stopwatch.timing("waiting"):
            verdict = self._vote.to_load(compile_seconds, self._wait.interval_seconds)
        if verdict is None:
            raise Postponed
        return verdict

    @contextlib.contextmanager
    def _against_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            if self._vote:
                self._vote.against()
            raise

    def _record(self, hit: Hit) -> None:
        spent, name = time.monotonic() - self._started, self._program.name
        saved = max(hit.compile_seconds - spent, 0)
        if self._wait.holder:
            self._cache.log.record(name, "waited", spent, f"for {self._wait.holder}", saved)
        else:
            self._cache.log.record(name, "hit", spent, hit.place, saved)
        if hit.key:
            self._run.used(short_key(hit.key))
        gained = 0 if hit.place == IN_DIRECTORY else hit.compile_seconds - spent
        self._run.loaded(name, gained * self._part_of_wall_time())

    def _part_of_wall_time(self) -> float:
        """Programs that load side by side would have been compiled side by side too."""
        began, share = self._began
        return (self._run.stopwatch.own_share() - share) / (time.monotonic() - began) or 1


class _PutRecorder:
    """A cache object that notes a put, which JAX has counted as a miss."""

    def __init__(self, cache: cache_object.CacheObject) -> None:
        self._cache = cache
        self.was_written = False

    def get(self, key: str) -> bytes | None:
        return self._cache.get(key)

    def put(self, key: str, content: bytes) -> None:
        self.was_written = True
        self._cache.put(key, content)
