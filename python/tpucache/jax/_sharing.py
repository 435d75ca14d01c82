"""How processes share out a list of programs: by `compile_all`, or from a pool of threads."""

import contextlib
import threading
import time
from collections.abc import Iterable

from jax.stages import Compiled, CompilerOptions, Lowered

from . import _settings
from ._wait import LONGEST_SECONDS, Postponed, Wait, resumed_wait

_SWEEP_EVERY_SECONDS = 0.5


def compile_all(
    programs: Iterable[Lowered], compiler_options: CompilerOptions | None = None
) -> list[Compiled]:
    """Returns `[lowered.compile() for lowered in programs]`, with the work shared out.

    Every process that asks for the same programs compiles one that nobody has claimed, then the
    next, and waits only when none is left. Processes may join or die at any time.
    """
    pending = {index: (lowered, Wait()) for index, lowered in enumerate(programs)}
    compiled: dict[int, Compiled] = {}

    def attempt(index: int, wait_seconds: float) -> float:
        """Returns the time that was spent in vain."""
        lowered, wait = pending[index]
        wait.interval_seconds = wait_seconds
        token, started = resumed_wait.set(wait), time.monotonic()
        try:
            compiled[index] = lowered.compile(compiler_options)
        except Postponed:
            return time.monotonic() - started
        finally:
            resumed_wait.reset(token)
        del pending[index]
        return 0

    # The waits are short, so that a later program is taken over soon if its holder dies. But a
    # sweep hashes each program anew, and for large ones that must not become the main work.
    while pending:
        in_vain = sum(attempt(index, 0) for index in list(pending))
        if pending:
            attempt(min(pending), max(_SWEEP_EVERY_SECONDS, 4 * in_vain))
    return [compiled[index] for index in sorted(compiled)]


class LeaseLimit:
    """Bounds the leases that the threads of one process hold at once.

    Without it the first process to start a pool would lease a program for every thread, and
    crawl through them on its few cores while the other hosts sat waiting.
    """

    def __init__(self) -> None:
        self._taken = 0
        self._changed = threading.Condition()

    def take(self, until: contextlib.ExitStack, *, wait: bool) -> bool:
        """Returns whether this thread may take a lease. It counts until the stack is closed."""
        with self._changed:
            if not self._changed.wait_for(self._one_is_free, LONGEST_SECONDS if wait else 0):
                return False
            self._taken += 1
            until.callback(self._give_back)
            return True

    def _one_is_free(self) -> bool:
        return self._taken < _settings.leases_at_once()

    def _give_back(self) -> None:
        with self._changed:
            self._taken -= 1
            self._changed.notify_all()
