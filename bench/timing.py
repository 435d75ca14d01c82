"""Timing that is fair on a noisy machine: the contenders take turns, and medians are compared."""

import statistics
import time
from collections.abc import Callable

Sample = Callable[[], float]


def interleaved(*contenders: Sample, turns: int) -> list[float]:
    """Each contender's median over `turns` samples. A different one goes first in each turn."""
    samples: list[list[float]] = [[] for _ in contenders]
    for turn in range(turns):
        for offset in range(len(contenders)):
            which = (turn + offset) % len(contenders)
            samples[which].append(contenders[which]())
    return [statistics.median(own) for own in samples]


def seconds_per_call(call: Callable[[], object], calls: int) -> Sample:
    """A sample that is the mean of `calls` calls in a row, so that the slow ones count."""

    def sample() -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) / calls

    return sample
