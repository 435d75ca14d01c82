"""The wait for a program that another process compiles: its bound, and its warning."""

import threading
import time
from contextvars import ContextVar

from .._native import Declined, Found, Lease
from ._log import SLOW_SECONDS, warn
from ._ranks import POLL_SECONDS, Vote
from ._store import Store

LONGEST_SECONDS = 3600


class Postponed(BaseException):
    """Unwinds through JAX to `compile_all`. It is no error, and nothing between may catch it."""


class Wait:
    """One program's wait. `compile_all` cuts it into intervals, and tries its others in between."""

    def __init__(self) -> None:
        self.interval_seconds: float = LONGEST_SECONDS
        self.began: float | None = None
        self.holder: str | None = None
        self._warned = False

    def run(
        self, store: Store, key: str, name: str, vote: Vote | None
    ) -> Found | Lease | Declined | None:
        """Raises `Postponed` if the interval ends before the wait does.

        A rank stops waiting as soon as it is settled that all ranks compile.
        """
        self.began = self.began or time.monotonic()
        so_far = time.monotonic() - self.began
        left = max(LONGEST_SECONDS - so_far, 0)
        # Warn during the wait, which is when a user wonders what is going on.
        timer = threading.Timer(SLOW_SECONDS - so_far, self._warn, [name])
        timer.daemon = True
        timer.start()
        ends = time.monotonic() + min(self.interval_seconds, left)
        try:
            while True:
                seconds = max(ends - time.monotonic(), 0)
                part = min(seconds, POLL_SECONDS) if vote else seconds
                answer = store.wait_for(key, part, self._note)
                timed_out = isinstance(answer, Declined) and answer.reason == "timeout"
                if not timed_out or (vote and vote.is_lost):
                    return answer
                if part == seconds:
                    break
        finally:
            timer.cancel()
        if self.interval_seconds < left:
            raise Postponed
        return answer

    def _note(self, holder: str) -> None:
        self.holder = holder

    def _warn(self, name: str) -> None:
        if not self._warned:
            self._warned = True
            warn(f"{name}: waiting for {self.holder} to compile it")


# Set by `compile_all` around each attempt at a program.
resumed_wait: ContextVar[Wait | None] = ContextVar("tpucache.jax.wait", default=None)
