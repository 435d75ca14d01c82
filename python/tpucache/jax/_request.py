"""One program's way through the cache: find it, wait for it, or compile it."""

import contextlib
import time
from collections.abc import Iterator

from .._native import Declined, Found, Lease
from . import _directory, _settings
from ._entry import NewEntry
from ._internals import Executable, Program
from ._journal import Journal, Outcome, warn
from ._keys import Keys
from ._miss import Miss
from ._settings import Mode
from ._sharing import Turns
from ._store import Store, compile_seconds
from ._trivial import looks_trivial
from ._wait import Postponed, Wait, resumed_wait

Hit = tuple[Executable, float]

_GPU_PLATFORMS = ("gpu", "cuda", "rocm")
_OUT_OF_REACH = "the cache is out of reach"


class Request:
    """JAX calls `look_up`, then `compile` if that found nothing, and `close` in any case."""

    def __init__(self, program: Program, store: Store, turns: Turns, journal: Journal) -> None:
        self._program = program
        self._store = store
        self._turns = turns
        self._journal = journal
        self._wait = resumed_wait.get() or Wait()
        self._started = self._wait.began or time.monotonic()
        self._mode = _settings.mode()
        self._keys = Keys(program)
        self._key = self._keys.own
        self._trivial = not resumed_wait.get() and looks_trivial(program)
        self._held = contextlib.ExitStack()  # The lease and the turn.
        self._miss = Miss(program, self._keys, store)
        self._entry = NewEntry(program, self._keys, store, self._miss)

    def close(self) -> None:
        self._held.close()

    def look_up(self) -> Hit | None:
        if reason := self._why_not_read():
            self._miss.cause = reason
            if self._mode is Mode.REFRESH and (old := self._store.find(self._key)):
                self._entry.replaces = old.uid
            return None
        if self._trivial:
            # It is hardly ever there, so it is worth neither a lease nor the leader's word.
            seen = self._store.glance(self._keys.all, self._keys.note_of_imports)
            listed, imports = seen or (False, [])
            if not listed:
                return self._look_elsewhere(self._keys.imported(imports))
        if self._trivial or self._mode is Mode.READ_ONLY:
            found = self._store.find(self._key)
            return (found and self._load_entry(found)) or self._look_elsewhere(self._other_keys())

        why_not_wait = self._why_not_wait()
        answer = self._claim() if why_not_wait else self._claim_in_turn()
        busy = isinstance(answer, Declined) and answer.reason == "busy"
        if busy and not why_not_wait and not self._wait.spell_seconds:
            raise Postponed
        if hit := self._accept(answer):
            return hit
        if not self._wait.began and (hit := self._look_elsewhere(self._other_keys())):
            return hit
        if busy and why_not_wait:
            self._miss.cause += f"; {why_not_wait}"
        elif busy:
            return self._accept(self._wait_for_holder())
        return None

    def _why_not_read(self) -> str | None:
        if not self._program.storable:
            return "this JAX cannot cache a program with host callbacks"
        if self._mode is Mode.REFRESH:
            return "TPUCACHE_MODE=refresh"
        if not self._program.loadable:
            return "a client without devices cannot load"
        if self._program.asks_for_a_dump or _settings.flags_ask_for_a_dump():
            return "--xla_dump_to is set"
        if _settings.jax_flag("jax_compilation_cache_check_contents"):
            return "jax_compilation_cache_check_contents is set"
        return None

    def _why_not_wait(self) -> str | None:
        if self._program.backend.platform in _GPU_PLATFORMS:
            # Sharded autotuning: the holder's compile would wait for this rank's.
            return "GPU ranks compile together"
        if self._program.inside_a_compile:
            return "this thread is inside another compile"
        return None

    def _claim(self) -> Found | Lease | Declined | None:
        answer = self._store.claim(self._key)
        if isinstance(answer, Lease):
            self._held.enter_context(answer)
        return answer

    def _claim_in_turn(self) -> Found | Lease | Declined | None:
        if not self._turns.take(self._held, wait=False):
            # A hit does not queue behind compiles.
            if found := self._store.find(self._key):
                return found
            self._turns.take(self._held, wait=True)
        answer = self._claim()
        if not isinstance(answer, Lease):
            self._held.close()
        return answer

    def _wait_for_holder(self) -> Found | Lease | Declined | None:
        answer = self._wait.spell(self._store, self._key, self._program.name)
        if isinstance(answer, Lease):
            self._held.enter_context(answer)
        return answer

    def _accept(self, answer: Found | Lease | Declined | None) -> Hit | None:
        """The executable, if the answer has one. Otherwise it may be the reason to compile."""
        match answer:
            case Found():
                return self._load_entry(answer)
            case Lease() if self._wait.holder:
                self._miss.cause = f"took over from {self._wait.holder}"
            case Declined(reason="read only"):
                self._miss.not_stored = "the token may only read"
            case Declined(reason="let go"):
                holder = self._wait.holder or "another process"
                self._miss.cause = f"{holder} stored nothing"
            case Declined():
                self._miss.cause = f"{answer.holder or 'another process'} is still at work on it"
            case None:
                self._miss.cause = _OUT_OF_REACH
        return None

    def _load_entry(self, found: Found) -> Hit | None:
        with self._miss_if_unloadable(f"entry {found.uid}"):
            hit = self._program.load(found.read(verify=True)), compile_seconds(found)
            _directory.write_later(self._program, found)
            if self._wait.holder:
                return self._record(hit, "waited", f"for {self._wait.holder}")
            return self._record(hit, "hit")
        self._entry.replaces = found.uid
        self._miss.cause = "its entry did not load"
        return None

    def _other_keys(self) -> list[str]:
        """JAX's uncorrected keys, as an import leaves them."""
        note = self._keys.note_of_imports
        seen = self._store.glance([self._key], note) if note and self._store.answers else None
        return self._keys.all[1:] + self._keys.imported(seen[1] if seen else [])

    def _look_elsewhere(self, other_keys: list[str]) -> Hit | None:
        """Under those keys, and in the user's directory."""
        for key in other_keys:
            if found := self._store.find(key):
                with self._miss_if_unloadable(f"entry {found.uid}"):
                    serialized = found.read(verify=True)
                    hit = self._copy_in(serialized, compile_seconds(found), "under JAX's own key")
                    _directory.write_later(self._program, found)
                    return hit
        for key in self._keys.all:
            if file := _directory.read(self._program, key):
                with self._miss_if_unloadable("its file in JAX's cache directory"):
                    hit = self._copy_in(*file, "in JAX's cache directory")
                    self._miss.cause = "found only in JAX's cache directory"
                    self._miss.conclude(None, 0, explain=False)
                    return hit
        return None

    def _copy_in(self, serialized: bytes, seconds: float, source: str) -> Hit:
        hit = self._program.load(serialized), seconds
        self._entry.put(serialized, seconds)
        return self._record(hit, "hit", source)

    @contextlib.contextmanager
    def _miss_if_unloadable(self, source: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            warn(f"{self._program.name}: {source} does not load: {error}")

    def _record(self, hit: Hit, outcome: Outcome, detail: str = "") -> Hit:
        spent = time.monotonic() - self._started
        self._journal.record(self._program.name, outcome, spent, detail, max(hit[1] - spent, 0))
        return hit

    def compile(self) -> Executable:
        if not self._store.answers:
            self._miss.cause = self._miss.cause or _OUT_OF_REACH
        if not self._trivial:
            self._miss.announce()
        started = time.monotonic()
        fresh = self._program.compile()
        seconds = time.monotonic() - started
        executable = self._entry.share(fresh, seconds)
        self.close()  # The waiters need not sit through JAX's compression.
        self._program.write_as_jax_would(fresh, seconds)
        explain = self._journal.tells_of(seconds)
        why = self._miss.conclude(seconds, self._entry.threshold, explain=explain)
        # XLA's time alone: a long wait, or a node that hangs, has had its own warning.
        self._journal.record(self._program.name, "compiled", seconds, why)
        return executable
