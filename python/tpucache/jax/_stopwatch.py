"""Splits a process's wall time among the phases of getting programs ready."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Literal, get_args

Phase = Literal["tracing", "lowering", "fetching", "loading", "waiting", "compiling"]
PHASES: tuple[Phase, ...] = get_args(Phase)


class Stopwatch:
    """A phase stops the one that it is inside. Threads share the time in which they overlap."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # A signal's handler may call JAX too.
        self._seconds = dict.fromkeys(PHASES, 0.0)
        # For each thread that is in a phase: its phases, and its share of the time so far.
        self._phases: dict[int, list[Phase]] = {}
        self._shares: dict[int, float] = {}
        self._since = time.monotonic()

    def enter(self, phase: Phase) -> None:
        with self._lock:
            self._advance()
            self._phases.setdefault(threading.get_ident(), []).append(phase)

    def leave(self) -> None:
        with self._lock:
            self._advance()
            if len(phases := self._phases.get(thread := threading.get_ident(), [])) > 1:
                phases.pop()
            else:
                self._phases.pop(thread, None)
                self._shares.pop(thread, None)

    @contextlib.contextmanager
    def timing(self, phase: Phase) -> Iterator[None]:
        self.enter(phase)
        try:
            yield
        finally:
            self.leave()

    def seconds(self) -> dict[Phase, float]:
        with self._lock:
            self._advance()
            return dict(self._seconds)

    def own_share(self) -> float:
        """The time that has gone to this thread since it entered its outermost phase."""
        with self._lock:
            self._advance()
            return self._shares.get(threading.get_ident(), 0)

    def _advance(self) -> None:
        before, self._since = self._since, time.monotonic()
        for thread, phases in (busy := list(self._phases.items())):
            share = (self._since - before) / len(busy)
            self._seconds[phases[-1]] += share
            self._shares[thread] = self._shares.get(thread, 0) + share
