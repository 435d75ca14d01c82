"""How processes share out a list of programs: by `compile_all`, or from a pool of threads."""

import contextlib
import enum
import threading
from collections.abc import Iterable
from contextvars import ContextVar

from jax.stages import Compiled, CompilerOptions, Lowered

from . import _settings

_TURN_TIMEOUT_SECONDS = 3600


class IfBusy(enum.Enum):
    """What to do about a program that another process is compiling."""

    POSTPONE = enum.auto()
    WAIT = enum.auto()
    WAIT_UNLESS_TRIVIAL = enum.auto()


if_busy = ContextVar("tpucache.jax.if_busy", default=IfBusy.WAIT_UNLESS_TRIVIAL)


class Postponed(BaseException):
    """Unwinds through JAX to `compile_all`. It is no error, and nothing between may catch it."""


def compile_all(
    programs: Iterable[Lowered], compiler_options: CompilerOptions | None = None
) -> list[Compiled]:
    """Returns `[lowered.compile() for lowered in programs]`, with the work shared out.

    Every process that asks for the same programs compiles one that nobody has claimed, then the
    next, and waits only when none is left. Processes may join or die at any time.
    """
    pending = dict(enumerate(programs))
    compiled: dict[int, Compiled] = {}

    def attempt(index: int, policy: IfBusy) -> None:
        token = if_busy.set(policy)
        try:
            with contextlib.suppress(Postponed):
                compiled[index] = pending[index].compile(compiler_options)
                del pending[index]
        finally:
            if_busy.reset(token)

    while pending:
        for index in list(pending):
            attempt(index, IfBusy.POSTPONE)
        # One wait, then another sweep: a holder may have died meanwhile.
        if pending:
            attempt(min(pending), IfBusy.WAIT)
    return [compiled[index] for index in sorted(compiled)]


class Turns:
    """Bounds the leases that the threads of one process hold at once.

    Without it the first process to start a pool would lease a program for every thread, and
    crawl through them on its few cores while the other hosts sat waiting.
    """

    def __init__(self) -> None:
        self._taken = 0
        self._changed = threading.Condition()

    def take(self, until: contextlib.ExitStack, *, wait: bool) -> bool:
        """Returns whether this thread got a turn, which lasts until the stack is closed."""
        with self._changed:
            if not self._changed.wait_for(self._one_is_free, _TURN_TIMEOUT_SECONDS if wait else 0):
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
