"""Timing that is fair on a noisy machine: the contenders take turns, and medians are compared."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")
Sample = Callable[[], float]


class Paired(NamedTuple):
    """The samples of tpucache and of its peer, turn by turn."""

    ours: Sequence[float]
    theirs: Sequence[float]


def in_turns(*contenders: Callable[[], T], turns: int) -> list[list[T]]:
    """Each contender's samples. A different one goes first in each turn."""
    samples: list[list[T]] = [[] for _ in contenders]
    for turn in range(turns):
        for offset in range(len(contenders)):
            which = (turn + offset) % len(contenders)
            samples[which].append(contenders[which]())
    return samples


def interleaved(*contenders: Sample, turns: int) -> list[float]:
    """Each contender's median over `turns` samples."""
    return [statistics.median(own) for own in in_turns(*contenders, turns=turns)]


def medians(samples: Iterable[Sequence[float]]) -> list[float]:
    """The median of each figure, for samples that have several."""
    return [statistics.median(figures) for figures in zip(*samples, strict=True)]


def error_of_ratio(works: Sequence[Paired]) -> float:
    """The standard error of the geometric mean of the works' ratios, as a share of that mean."""

    def squared_error(work: Paired) -> float:
        logs = [math.log(ours / theirs) for ours, theirs in zip(*work, strict=True)]
        return statistics.variance(logs) / len(logs)

    return math.sqrt(sum(map(squared_error, works))) / len(works)


def seconds_of(call: Callable[[], object]) -> float:
    return seconds_per_call(call, 1)()


def seconds_per_call(call: Callable[[], object], calls: int) -> Sample:
    """A sample that is the mean of `calls` calls in a row, so that the slow ones count."""

    def sample() -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) / calls

    return sample
