"""What a benchmark reports: a figure of tpucache's, its peer's, and the targets between them.

A module of benchmarks ends with `BENCHMARKS: dict[str, Benchmark]`, by command-line name.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Unit = Literal["seconds", "bytes", "per second", "cores", "count"]


@dataclass(frozen=True)
class Peer:
    """What tpucache is compared with, and its figure in the row's unit."""

    name: str
    figure: float


@dataclass(frozen=True)
class Under:
    """A target for the figure itself."""

    limit: float


@dataclass(frozen=True)
class TimesFaster:
    """A target of at least `factor` times the peer's speed. 1 means no slower."""

    factor: float


@dataclass(frozen=True)
class WithinTimes:
    """A target of at most `factor` times the peer's figure."""

    factor: float


@dataclass(frozen=True)
class Near:
    """A target of the peer's figure, give or take this share of it."""

    share: float


@dataclass(frozen=True)
class Never:
    """A target for a count: none at all."""


Target = Under | TimesFaster | WithinTimes | Near | Never


@dataclass(frozen=True)
class Row:
    """One line of a table: what it `must` reach, and the `goal` beyond. Without, it informs."""

    what: str
    figure: float
    unit: Unit
    peer: Peer | None = None
    must: Target | None = None
    goal: Target | None = None
    # The standard error of the ratio, as a share of it, where noise could decide a target.
    error: float | None = None

    @property
    def ratio(self) -> float:
        """The figure as a multiple of the peer's."""
        assert self.peer, f"{self.what!r} has no peer"
        return self.figure / self.peer.figure if self.peer.figure else math.inf

    @property
    def speedup(self) -> float:
        """How many times better than the peer's the figure is."""
        return self.ratio if self.unit == "per second" else 1 / self.ratio

    def meets(self, target: Target) -> bool:
        match target:
            case Under(limit):
                return self.figure < limit
            case TimesFaster(factor):
                return self.speedup >= factor
            case WithinTimes(factor):
                return self.ratio <= factor
            case Near(share):
                return abs(self.ratio - 1) <= share
            case Never():
                return self.figure == 0


# It is given an empty scratch folder. Its docstring is its method, and goes into the manual.
Benchmark = Callable[[Path], Iterable[Row]]

# The rows of each benchmark, by its name.
Results = dict[str, list[Row]]
