"""The plugin's output: warnings, a line for each program, and the total at exit."""

import atexit
import logging
import sys
import threading
from collections.abc import Callable
from typing import Literal

Outcome = Literal["hit", "waited", "compiled"]

SLOW_SECONDS = 10

_logger = logging.getLogger("tpucache")
_lock = threading.Lock()
_warned_of: set[str] = set()


def warn(message: str) -> None:
    _logger.warning("tpucache: %s", message)


def printable(text: str) -> str:
    """One line with no control characters, whoever wrote it."""
    return "".join(it if it.isprintable() else ascii(it)[1:-1] for it in text)


def warn_once(topic: str, message: str) -> bool:
    """Warns once for each topic, not for each of a job's programs. Returns whether it warned."""
    with _lock:
        is_new = topic not in _warned_of
        _warned_of.add(topic)
    if is_new:
        warn(message)
    return is_new


class ProgramLog:
    """What became of each of this process's programs."""

    def __init__(self, verbose: Callable[[], bool], explains_misses: Callable[[], bool]) -> None:
        self._verbose = verbose
        self._explains_misses = explains_misses
        self._counts: dict[Outcome, int] = {"hit": 0, "waited": 0, "compiled": 0}
        self._saved = 0.0
        atexit.register(self._print_total)

    def would_log(self, seconds: float) -> bool:
        """Whether a compile that took this long gets a line."""
        return self._verbose() or self._explains_misses() or seconds > SLOW_SECONDS

    def record(
        self, name: str, outcome: Outcome, seconds: float, detail: str = "", saved: float = 0
    ) -> None:
        with _lock:
            self._counts[outcome] += 1
            self._saved += saved
        line = f"{name}: {outcome}, {seconds:.2f} s"
        if detail:
            line += f" ({printable(detail)})"
        if outcome != "compiled":
            line += f", saved {saved:.2f} s"
        if self._verbose():
            print_line(line)
        elif seconds > SLOW_SECONDS or (outcome == "compiled" and self._explains_misses()):
            warn(line)

    def _print_total(self) -> None:
        if self._verbose():
            counts = ", ".join(f"{count} {outcome}" for outcome, count in self._counts.items())
            print_line(f"total: {counts}; saved {self._saved:.2f} s")


def print_line(line: str) -> None:
    # One write, so that the lines of two threads do not mix.
    print(f"tpucache: {line}\n", end="", file=sys.stderr, flush=True)
