"""This process's part in a run of its job: what it has used, and where its time has gone."""

import contextlib
import os
import threading
import time
from typing import Any, NamedTuple, TypedDict

from .._native import PluginLine
from . import _internals
from ._log import printable
from ._stopwatch import PHASES, Phase, Stopwatch


class Figures(NamedTuple):
    """What a `RunReport` of cache.proto is built from."""

    run: int
    rank: int
    ranks: int
    age: float
    seconds: list[float]
    saved: float


class Stats(TypedDict):
    job: str
    hits: int
    compiles: int
    saved_seconds: float
    seconds: dict[Phase, float]


class Run:
    def __init__(self, line: PluginLine, job: str) -> None:
        self.stopwatch = Stopwatch()
        self._line, self._job = line, job
        self._lock = threading.RLock()
        self._started = time.monotonic()
        self._id, self._rank, self._ranks = int.from_bytes(os.urandom(8)), 0, 1
        self._is_shared = False
        self._hits = self._compiles = 0
        self._saved = 0.0

    def join_ranks(self) -> None:
        """Makes this one run with the other ranks of a `jax.distributed` job, if it is in one."""
        with contextlib.suppress(RuntimeError):
            if _internals.coordinator() and (shared := _internals.job_id()):
                self._id, self._is_shared = int(shared[:16], 16), True
                self._rank, self._ranks = _internals.job_rank(), _internals.job_size()

    def meet(self, backend: Any) -> None:
        """The hosts of a TPU slice have ranks even without `jax.distributed`."""
        if not self._is_shared:
            self._rank = backend.process_index()

    def used(self, key: str, *, compiled: bool = False) -> None:
        """`key` is that of an entry."""
        self._line.report_use(key, compiled)

    def loaded(self, function: str, saved: float) -> None:
        with self._lock:
            self._hits += 1
            self._saved += saved
            self._report(function, compiled=False)

    def compiled(self, function: str) -> None:
        with self._lock:
            self._compiles += 1
            self._report(function, compiled=True)

    def traced(self, function: str, fate: str, reason: str, seconds: float) -> None:
        with self._lock:
            if figures := self._figures():
                self._line.report_trace(figures, function, fate, reason, seconds)

    def stats(self) -> Stats:
        return Stats(
            job=self._job,
            hits=self._hits,
            compiles=self._compiles,
            saved_seconds=max(self._saved, 0),
            seconds=self.stopwatch.seconds(),
        )

    def _report(self, function: str, *, compiled: bool) -> None:
        if figures := self._figures():
            self._line.report_program(figures, printable(function), compiled)

    def _figures(self) -> Figures | None:
        # Ranks that share no id would each count as a run, so the first speaks for all.
        if not self._is_shared and self._rank != 0:
            return None
        seconds, age = self.stopwatch.seconds(), time.monotonic() - self._started
        times = [seconds[phase] for phase in PHASES]
        return Figures(self._id, self._rank, self._ranks, age, times, max(self._saved, 0))
