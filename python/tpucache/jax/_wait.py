"""The wait for a program that another process compiles: its bound, and its warning."""

import threading
import time
from contextvars import ContextVar

from .._native import Declined, Found, Lease
from ._journal import SLOW_SECONDS, warn
from ._store import Store

LONGEST_SECONDS = 3600


class Postponed(BaseException):
    """Unwinds through JAX to `compile_all`. It is no error, and nothing between may catch it."""


class Wait:
    """It may come in spells, between which `compile_all` looks after its other programs."""

    def __init__(self) -> None:
        self.spell_seconds: float = LONGEST_SECONDS
        self.began: float | None = None
        self.holder: str | None = None
        self._warned = False

    def spell(self, store: Store, key: str, name: str) -> Found | Lease | Declined | None:
        """Raises `Postponed` if the spell ends before the wait does."""
        self.began = self.began or time.monotonic()
        so_far = time.monotonic() - self.began
        left = max(LONGEST_SECONDS - so_far, 0)
        # It speaks up during the wait, which is when a user wonders what is going on.
        timer = threading.Timer(SLOW_SECONDS - so_far, self._warn, [name])
        timer.daemon = True
        timer.start()
        try:
            answer = store.wait_for(key, min(self.spell_seconds, left), self._note)
        finally:
            timer.cancel()
        if (
            isinstance(answer, Declined)
            and answer.reason == "timeout"
            and self.spell_seconds < left
        ):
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
