"""Keeps a job's ranks together: a program that spans them is loaded by all, or compiled by all.

On CPU, ranks hang if some run a fresh executable and others a loaded one, and time out if one
compiles while the others have begun. On GPU, a compile waits for every other rank's. So the ranks
vote, in the key-value store of `jax.distributed`, which is there even when a node is not.
"""

import contextlib
import functools
import time
from typing import Any

from . import _internals
from ._internals import Program

_RANK_COUNT = "tpucache/ranks"
_LOAD, _COMPILE = "load", "compile"

# A rank waits for the others' votes for this long, plus the compile time that loading would save.
_SKEW_SECONDS = 10
POLL_SECONDS = 0.25


class Ranks:
    """What this process knows of one job."""

    def __init__(self, store: Any) -> None:
        self.store = store
        self.skew: float = _SKEW_SECONDS
        self.votes: dict[str, Vote] = {}
        self._all_present = False
        with contextlib.suppress(RuntimeError):
            store.key_value_increment(_RANK_COUNT, 1)

    def all_have_the_plugin(self) -> bool:
        with contextlib.suppress(RuntimeError):
            self._all_present = self._all_present or (
                self.store.key_value_increment(_RANK_COUNT, 0) >= _internals.job_size()
            )
        return self._all_present


def join() -> Ranks | None:
    """Counts this rank, once, among those that have the plugin.

    A back end starts only when all ranks have come this far, so the count is then complete.
    """
    store = _internals.coordinator()
    return store and _ranks_of(store)


_ranks_of = functools.lru_cache(maxsize=1)(Ranks)


def announce_left_to_jax(program: Program) -> None:
    """Tells the other ranks not to wait for this one, which leaves the program to JAX."""
    if vote := vote_on(program, f"rank-{program.backend.process_index()}"):
        vote.announce_compile()


def must_agree(program: Program) -> bool:
    if program.platform == "tpu" or not program.spans_processes or not program.loadable:
        return False
    processes = program.processes
    return len(processes) > 1 and program.backend.process_index() in processes


def vote_on(program: Program, key: str, question: str = "load") -> "Vote | None":
    """The program's vote, or None if it needs none. A program seen again keeps its verdict."""
    if not (must_agree(program) and (ranks := join())):
        return None
    name = f"{program.name[:200]}.{question}/{key[-64:]}"
    return ranks.votes.setdefault(name, Vote(ranks, name, len(program.processes)))


class Vote:
    """The first verdict that is written stands, and only the last of all votes writes "load".

    So whatever fails or comes late, the worst that happens is that all compile.
    """

    def __init__(self, ranks: Ranks, name: str, size: int) -> None:
        self._ranks, self._store = ranks, ranks.store
        self._name, self._size = name, size
        self._function = name.rpartition("/")[0]
        self._voted = False
        self._waited = 0.0
        self._verdict: str | None = None

    @property
    def is_lost(self) -> bool:
        """Whether it is settled that all compile."""
        return self._read_verdict(0) == _COMPILE

    def against(self) -> bool:
        """Settles that all compile, and returns true, unless all have loaded the program before."""
        if not self._verdict:
            self.announce_compile()
            self._propose(_COMPILE)
        return self._verdict == _COMPILE

    def announce_compile(self) -> None:
        """Tells ranks that have another key for the program not to wait for this one's vote."""
        with contextlib.suppress(RuntimeError):
            self._store.key_value_set(f"tpucache/compiling/{self._name}", "", allow_overwrite=True)

    def to_load(self, compile_seconds: float, wait_seconds: float) -> bool | None:
        """Votes with a loaded executable in hand. Returns whether all ranks have one.

        None means that `wait_seconds` have passed first.
        """
        if not self._voted:
            self._voted = True
            if self._count("votes", 1) >= self._size:
                self._propose(_LOAD)
        ends = time.monotonic() + wait_seconds
        while not self._read_verdict(min(POLL_SECONDS, wait_seconds)):
            if not wait_seconds:
                return None
            self._waited += POLL_SECONDS
            if self._waited > self._ranks.skew + compile_seconds:
                # A rank that never comes must not cost every later program as much.
                self._ranks.skew = 0
                self._propose(_COMPILE)
            elif self._another_key_is_compiled():
                self._propose(_COMPILE)
            elif time.monotonic() >= ends:
                return None
        if self._verdict == _LOAD:
            self._ranks.skew = _SKEW_SECONDS
        return self._verdict == _LOAD

    def compiled(self, wait_seconds: float) -> None:
        """Waits that long for the others' compiles, since a collective would soon give up."""
        done, ends = self._count("compiled", 1), time.monotonic() + wait_seconds
        while 0 < done < self._size and time.monotonic() < ends:
            time.sleep(POLL_SECONDS)
            done = self._count("compiled", 0)

    def _propose(self, verdict: str) -> None:
        if not self._verdict:
            with contextlib.suppress(RuntimeError):
                self._store.key_value_set(f"tpucache/verdict/{self._name}", verdict)
            self._verdict = self._read_verdict(0) or _COMPILE

    def _read_verdict(self, seconds: float) -> str | None:
        key = f"tpucache/verdict/{self._name}"
        with contextlib.suppress(RuntimeError):
            self._verdict = self._verdict or (
                self._store.blocking_key_value_get(key, max(int(1000 * seconds), 1))
                if seconds
                else self._store.key_value_try_get(key)
            )
        return self._verdict

    def _count(self, what: str, more: int) -> int:
        with contextlib.suppress(RuntimeError):
            return int(self._store.key_value_increment(f"tpucache/{what}/{self._name}", more))
        return 0

    def _another_key_is_compiled(self) -> bool:
        with contextlib.suppress(RuntimeError):
            compiles = self._store.key_value_dir_get(f"tpucache/compiling/{self._function}/")
            names = (key.removeprefix("tpucache/compiling/") for key, _ in compiles)
            return any(name not in self._ranks.votes for name in names)
        return False
