"""What the plugin knows of one miss, which it tells the node and the node explains."""

import functools
import time
from typing import NamedTuple

from . import _parts
from ._internals import Program
from ._journal import printable, warn_once
from ._keys import Keys
from ._store import Store, short_key

_LONGEST_THRESHOLD = 1e8
_PROBLEM_CHARACTERS = 300


class Report(NamedTuple):
    """A `MissReport` of cache.proto."""

    key: str
    parts: dict[str, str]
    age: float
    cause: str
    compile_seconds: float | None
    threshold_seconds: float
    not_stored: str


class Miss:
    def __init__(self, program: Program, keys: Keys, store: Store) -> None:
        self._program = program
        self._keys = keys
        self._store = store
        self._at = time.monotonic()
        self._announced = False
        # What the node cannot see: why this process compiles, and why it then stores nothing.
        self.cause = ""
        self.not_stored = ""

    @functools.cached_property
    def parts(self) -> dict[str, str]:
        """This serializes the program again, which a trivial one is not worth."""
        try:
            return _parts.describe(self._keys.hashed)
        except Exception as error:  # No signature vouches for all that this reads.
            warn_once("parts", f"misses of {self._program.name} cannot be explained: {error!r}")
            return {}

    def announce(self) -> None:
        """Before a compile that may be long, which is when a user asks why."""
        self._announced = True
        self._store.line.report_miss(self._report(None, 0, self.parts))

    def conclude(self, seconds: float | None, threshold: float, *, explain: bool) -> str:
        """With `explain`, it waits a moment for the node's reasons, and returns those."""
        worth_parts = explain or self._announced or (seconds or 0) >= threshold
        report = self._report(seconds, threshold, self.parts if worth_parts else {})
        if explain and self._store.answers:
            if explanation := self._store.line.explain_miss(report):
                return explanation
        else:
            self._store.line.report_miss(report)
        return self.cause or "not in the cache"

    def _report(self, seconds: float | None, threshold: float, parts: dict[str, str]) -> Report:
        return Report(
            key=short_key(self._keys.own),
            parts=parts,
            age=time.monotonic() - self._at,
            cause=self.cause,
            compile_seconds=seconds,
            threshold_seconds=min(max(threshold, 0), _LONGEST_THRESHOLD),
            not_stored=self.not_stored
            and f"not stored: {printable(self.not_stored[:_PROBLEM_CHARACTERS])}",
        )
