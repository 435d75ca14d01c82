"""Records when the machine holds a process up, so that load is not taken for a fault."""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from .history import Journal, Stall

BEAT = 0.1
WORTH_NOTING = 0.2


def watch(journal: Journal, done: threading.Event, work: Callable[[], None] = lambda: None) -> None:
    """Does `work` at every beat until `done`, and records each beat that comes late."""
    due = time.monotonic() + BEAT
    while not done.wait(BEAT):
        work()
        now = time.monotonic()
        if now - due >= WORTH_NOTING:
            journal.write(Stall(start=due, end=now))
        due = now + BEAT


def sync(file: Path) -> None:
    """Waits for the disk as a node's log does."""
    with file.open("wb", buffering=0) as opened:
        opened.write(b".")
        os.fdatasync(opened.fileno())
