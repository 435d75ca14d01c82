"""Looks for one program: in the packs, among the entries, in the user's directory, and with
whoever is compiling it."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .._native import Declined, Found, Lease
from . import _directory, _gate, _settings
from ._cache import Cache
from ._internals import Executable, Program, files
from ._keys import Keys
from ._log import warn
from ._miss import OUT_OF_REACH, Miss
from ._ranks import Vote
from ._settings import Mode
from ._store import compile_seconds
from ._wait import Postponed, Wait

Answer = Found | Lease | Declined | None

IN_DIRECTORY = "in JAX's cache directory"


class Hit(NamedTuple):
    executable: Executable
    compile_seconds: float
    # Where it was found, for the log, unless that was under its own key in the cache.
    place: str = ""
    # The entry, unless it was in a pack or in JAX's directory.
    key: str = ""


class Search:
    """A search that finds nothing may hold the program's lease, until it is closed."""

    def __init__(self, program: Program, keys: Keys, cache: Cache, miss: Miss, wait: Wait) -> None:
        self._program = program
        self._keys = keys
        self._cache = cache
        self._store = cache.store
        self._load = functools.partial(cache.load, program)
        self._miss = miss
        self._wait = wait
        self._held = contextlib.ExitStack()  # The lease, and its place under the `LeaseLimit`.
        self.lease: Lease | None = None
        # The uid of the program's entry, if that did not load.
        self.broken: int | None = None

    def close(self) -> None:
        self._held.close()

    def run(self, *, trivial: bool, vote: Vote | None) -> Hit | None:
        if hit := self._in_packs() or self._in_bundle():
            return hit
        if trivial:
            # A trivial program rarely has an entry, so take no lease and ask only the local node.
            seen = self._store.glance(self._keys.of_entries, self._keys.note_of_imports)
            listed, imports = seen or (False, [])
            keys = (self._keys.of_entries if listed else []) + self._keys.imported(imports)
            return self._among_entries(keys) or self._in_directory(trivial=True)
        may_store = _settings.mode() is not Mode.READ_ONLY and self._store.has_a_node
        read_only = not may_store or _gate.forbids(self._program.name)
        if read_only or (self._cache.directory.usable and not self._wait.began):
            # The directory comes before the lease, so that no other job can be held up by it.
            hit = self._among_entries([self._keys.own]) or self._among_entries(self._other_keys())
            if (hit := hit or self._in_directory()) or read_only:
                return hit
            return self._with_the_lease(vote, other_keys=list)
        return self._with_the_lease(vote, other_keys=list if self._wait.began else self._other_keys)

    def _with_the_lease(self, vote: Vote | None, other_keys: Callable[[], list[str]]) -> Hit | None:
        why_not_wait = self._why_not_wait()
        answer = self._claim() if why_not_wait else self._claim_within_limit()
        busy = isinstance(answer, Declined) and answer.reason == "busy"
        if busy and not why_not_wait and not self._wait.interval_seconds:
            raise Postponed
        if hit := self._accept(answer) or self._among_entries(other_keys()):
            return hit
        if busy and why_not_wait:
            self._miss.cause += f"; {why_not_wait}"
        elif busy:
            with self._cache.run.stopwatch.timing("waiting"):
                answer = self._wait.run(self._store, self._keys.own, self._program.name, vote)
            return self._accept(self._hold(answer))
        return None

    def _why_not_wait(self) -> str | None:
        if self._program.platform == "gpu" and self._program.spans_processes:
            # Sharded autotuning: the holder's compile would wait for this rank's.
            return "GPU ranks compile together"
        if self._program.inside_a_compile:
            return "this thread is inside another compile"
        return None

    def _claim(self) -> Answer:
        return self._hold(self._store.claim(self._keys.own))

    def _claim_within_limit(self) -> Answer:
        if not self._cache.lease_limit.take(self._held, wait=False):
            # A hit does not queue behind compiles.
            if found := self._store.find(self._keys.own):
                return found
            # What it waits for is this process's own compiles.
            with self._cache.run.stopwatch.timing("compiling"):
                self._cache.lease_limit.take(self._held, wait=True)
        answer = self._claim()
        if not self.lease:
            self._held.close()
        return answer

    def _hold(self, answer: Answer) -> Answer:
        if isinstance(answer, Lease):
            self.lease = self._held.enter_context(answer)
        return answer

    def _accept(self, answer: Answer) -> Hit | None:
        """The executable, if the answer has one. Otherwise it may be the reason to compile."""
        match answer:
            case Found():
                return self._load_entry(self._keys.own, answer)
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
                self._miss.cause = OUT_OF_REACH
        return None

    def _other_keys(self) -> list[str]:
        """JAX's uncorrected keys, as an import leaves them."""
        note = self._keys.note_of_imports
        seen = self._store.glance([self._keys.own], note) if note and self._store.answers else None
        return self._keys.of_entries[1:] + self._keys.imported(seen[1] if seen else [])

    def _among_entries(self, keys: list[str]) -> Hit | None:
        for key in keys:
            if (found := self._store.find(key)) and (hit := self._load_entry(key, found)):
                return hit
        return None

    def _load_entry(self, key: str, found: Found) -> Hit | None:
        store, seconds = self._store, compile_seconds(found)
        if key == self._keys.own and found.uid == self.broken:
            return None
        with self._miss_if_unloadable(f"entry {found.uid}"):
            executable = self._load(found.read, lambda: store.read(key), (key, found.uid))
            self._copy_to_directory(seconds, lambda: found.read())
            place = "" if key == self._keys.own else "under JAX's own key"
            return Hit(executable, seconds, place, key)
        if key == self._keys.own:
            self.broken, self._miss.cause = found.uid, "its entry did not load"
        return None

    def _in_bundle(self) -> Hit | None:
        found = self._store.in_bundle(self._keys.own)
        return self._load_entry(self._keys.own, found) if found else None

    def _in_packs(self) -> Hit | None:
        packs, key = self._cache.pack_reader(self._program.backend), self._keys.own
        if not (small := packs.find(key)):
            return None
        with self._miss_if_unloadable("its copy in a pack of small programs"):
            executable = self._load(
                lambda: small.serialized,
                lambda: it.serialized if (it := packs.find(key)) else None,
                (key, small.serialized),
            )
            self._copy_to_directory(small.compile_seconds, lambda: small.serialized)
            return Hit(executable, small.compile_seconds)
        self._miss.cause = "its copy in a pack did not load"
        if _settings.mode() is not Mode.READ_ONLY:
            packs.discard(key)
        return None

    def _in_directory(self, *, trivial: bool = False) -> Hit | None:
        """JAX's files have no checksum, so a hit there is used but not copied into the cache."""
        directory = self._cache.directory

        def read(key: str) -> tuple[bytes, float] | None:
            with _directory.tolerated():
                return files.decode(file) if (file := directory.get(key, trivial=trivial)) else None
            return None

        for key in self._keys.of_files:
            if content := read(key):
                with self._miss_if_unloadable("its file in JAX's cache directory"):
                    executable = self._load(
                        functools.partial(bytes, content[0]), _first_of(read, key)
                    )
                    self._miss.cause = "found only in JAX's cache directory"
                    self._miss.conclude(None, explain=False)
                    return Hit(executable, content[1], IN_DIRECTORY)
        return None

    def _copy_to_directory(self, seconds: float, read: Callable[[], bytes]) -> None:
        if self._keys.of_files and self._cache.directory.usable:
            self._cache.directory.put_after_hit(self._program.jax_key, seconds, read)

    @contextlib.contextmanager
    def _miss_if_unloadable(self, source: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if _settings.raises_errors():
                raise
            warn(f"{self._program.name}: {source} does not load: {error}")


def _first_of(
    read: Callable[[str], tuple[bytes, float] | None], key: str
) -> Callable[[], bytes | None]:
    return lambda: content[0] if (content := read(key)) else None
