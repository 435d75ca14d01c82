"""A wall clock for one node that a test can set, through Debian's libfaketime."""

from pathlib import Path

from .node import Node

DAY = 86_400


class Clock:
    """It is right at first, and counts from the node's next start. Monotonic time stays true."""

    def __init__(self, node: Node) -> None:
        (library,) = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
        self._file = node.log_file.with_suffix(".clock")
        self.set(0)
        node.env |= {
            "LD_PRELOAD": library,
            "FAKETIME_TIMESTAMP_FILE": self._file,
            "FAKETIME_CACHE_DURATION": 1,
            "FAKETIME_DONT_FAKE_MONOTONIC": 1,
            "FAKETIME_FORCE_MONOTONIC_FIX": 0,
            "FAKETIME_DISABLE_SHM": 1,
            "NO_FAKE_STAT": 1,
        }

    def set(self, seconds_ahead: int) -> None:
        """The node sees the step within two seconds."""
        draft = self._file.with_suffix(".draft")
        draft.write_text(f"{seconds_ahead:+}\n")
        draft.replace(self._file)
