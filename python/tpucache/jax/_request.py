"""One program's way through the cache: find it, wait for it, or compile and store it."""

import contextlib
import time
from collections.abc import Iterator

from .._native import Declined, Found, Lease
from . import _directory, _settings
from ._internals import Executable, Program
from ._journal import Journal, Outcome, warn, warn_once
from ._settings import Mode
from ._sharing import Turns
from ._store import Store, compile_seconds
from ._wait import Postponed, Wait, resumed_wait

Hit = tuple[Executable, float]

_GPU_PLATFORMS = ("gpu", "cuda", "rocm")

# A program is taken for trivial if it is this short and has none of these, any one of which can
# keep XLA busy for seconds. A wrong guess costs a duplicate compile or a short wait.
_TRIVIAL_OPERATIONS = 64
_COSTLY = ("convolution", "custom_call", "dot_general", "fft", "sort", "top_k", "while")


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
        self._keys = _keys(program)
        self._key = self._keys[0]
        self._held = contextlib.ExitStack()  # The lease and the turn.
        self._replaces: int | None = None
        self._why_compile = "not in the cache"

    def close(self) -> None:
        self._held.close()

    def look_up(self) -> Hit | None:
        if reason := self._why_not_read():
            self._why_compile = reason
            if self._mode is Mode.REFRESH and (old := self._store.find(self._key)):
                self._replaces = old.uid
            return None
        if self._mode is Mode.READ_ONLY:
            found = self._store.find(self._key)
            return (found and self._load_entry(found)) or self._look_elsewhere()

        why_not_wait = self._why_not_wait()
        answer = self._claim() if why_not_wait else self._claim_in_turn()
        busy = isinstance(answer, Declined) and answer.reason == "busy"
        if busy and not why_not_wait and not self._wait.spell_seconds:
            raise Postponed
        if hit := self._accept(answer):
            return hit
        if not self._wait.began and (hit := self._look_elsewhere()):
            return hit
        if busy and why_not_wait:
            self._why_compile += f"; {why_not_wait}"
        elif busy:
            return self._accept(self._wait_for_holder())
        return None

    def _why_not_read(self) -> str | None:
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
        if not resumed_wait.get() and _looks_trivial(self._program):
            return "it looks too quick to be stored"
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
                self._why_compile = f"took over from {self._wait.holder}"
            case Declined(reason="read only"):
                self._why_compile = "not in the cache, and the token may only read"
            case Declined(reason="let go"):
                holder = answer.holder or self._wait.holder or "another process"
                self._why_compile = f"{holder} stored nothing"
            case Declined():
                self._why_compile = f"{answer.holder or 'another process'} is still at work on it"
            case None:
                self._why_compile = "the cache is out of reach"
        return None

    def _load_entry(self, found: Found) -> Hit | None:
        with self._miss_if_unloadable(f"entry {found.uid}"):
            hit = self._program.load(found.read(verify=True)), compile_seconds(found)
            _directory.write_later(self._program, found)
            if self._wait.holder:
                return self._record(hit, "waited", f"for {self._wait.holder}")
            return self._record(hit, "hit")
        self._replaces = found.uid
        self._why_compile = "its entry did not load"
        return None

    def _look_elsewhere(self) -> Hit | None:
        """Under JAX's uncorrected key, as an import leaves it, and in the user's directory."""
        for key in self._keys[1:]:
            if found := self._store.find(key):
                with self._miss_if_unloadable(f"entry {found.uid}"):
                    serialized = found.read(verify=True)
                    hit = self._copy_in(serialized, compile_seconds(found), "under JAX's own key")
                    _directory.write_later(self._program, found)
                    return hit
        for key in self._keys:
            if file := _directory.read(self._program, key):
                with self._miss_if_unloadable("its file in JAX's cache directory"):
                    return self._copy_in(*file, "in JAX's cache directory")
        return None

    def _copy_in(self, serialized: bytes, seconds: float, source: str) -> Hit:
        hit = self._program.load(serialized), seconds
        if self._mode is not Mode.READ_ONLY:
            self._store.put(self._key, serialized, seconds, self._replaces)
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
        started = time.monotonic()
        fresh = self._program.compile()
        seconds = time.monotonic() - started
        executable = self._share(fresh, seconds)
        self.close()  # The waiters need not sit through JAX's compression.
        self._program.write_as_jax_would(fresh, seconds)
        # XLA's time alone: a long wait, or a node that hangs, has had its own warning.
        self._journal.record(self._program.name, "compiled", seconds, self._why_compile)
        return executable

    def _share(self, fresh: Executable, seconds: float) -> Executable:
        """Stores the executable if it is worth it, and returns the one to run.

        Ranks hang in their collectives if some run a fresh executable and others a loaded one.
        This rank cannot know what the others got, so it runs what they would have loaded.
        """
        program, replacing = self._program, self._replaces is not None
        wanted = self._mode is not Mode.READ_ONLY and (
            replacing or seconds >= _settings.min_compile_seconds()
        )
        if not wanted and not (program.loadable and program.spans_processes):
            return fresh
        try:
            serialized = fresh.serialize()
            executable = program.load(serialized) if program.loadable else fresh
        except Exception as error:
            warn_once("serialize", f"{program.name} cannot be cached: {error}")
            return fresh
        if wanted and (replacing or len(serialized) >= _settings.min_entry_bytes()):
            self._store.put(self._key, serialized, seconds, self._replaces)
        return executable


def _keys(program: Program) -> list[str]:
    # Under profile-guided optimization JAX picks between keys of its own making.
    if any(map(_settings.jax_flag, ("jax_enable_pgle", "jax_compilation_cache_expect_pgle"))):
        return [program.jax_key]
    return program.keys()


def _looks_trivial(program: Program) -> bool:
    """Whether the compile will probably end below JAX's threshold, with nothing to wait for."""
    if _settings.min_compile_seconds() <= 0:
        return False
    operations = program.operations(limit=_TRIVIAL_OPERATIONS + 1)
    return len(operations) <= _TRIVIAL_OPERATIONS and not any(
        name.endswith(_COSTLY) for name in operations
    )
