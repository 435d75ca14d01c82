"""What is remembered of calls, as ordinary entries of the cache.

    traces.VERSION.FUNCTION-DIGEST   the record of one call
    traces.VERSION.FUNCTION.last-DIGEST   its parts in the latest run, to say what has changed
    revoked.VERSION   says which trace an audit found to be stale

They are pickles. Whoever may write them can already plant executables.
"""

import contextlib
import hashlib
import pickle
import time
from dataclasses import dataclass, field
from typing import Any

from ..._errors import Error
from .. import _settings
from .._cache import Cache
from .._log import printable
from .guards import Reading

_NAME_CHARACTERS = 100
_ASK_EVERY_SECONDS = 2


@dataclass
class Result:
    """What a trace gave in one use: as a call or lowered with some placement, or as shapes."""

    digest: str
    # The process whose trace gave it first.
    witness: str
    seconds: float
    # The pickled `Program` or shapes, once another process has agreed.
    payload: bytes = b""
    # Why this is never to be skipped.
    problem: str = ""


@dataclass
class Record:
    guards: Reading
    # The pickled tree of the outputs, once a trace has been seen to change nothing that is guarded.
    out_tree: bytes = b""
    results: dict[str, Result] = field(default_factory=dict)


@dataclass
class Last:
    details: dict[str, str]
    # What had changed in that run.
    blamed: str


class Records:
    """Those of one code version."""

    def __init__(self, cache: Cache, version: str) -> None:
        self._cache = cache
        self._version = _digest(version)[:16]
        self._is_revoked, self._asked = False, -float("inf")

    def key(self, function: str, digest: str) -> str:
        name = printable(function)[:_NAME_CHARACTERS]
        return f"traces.{self._version}.{name}-{_digest(digest)}"

    def get(self, key: str) -> tuple[Any, int | None]:
        """The value, or None if there is none that can be read, and the entry's uid."""
        if not (found := self._cache.store.find(key)):
            return None, None
        with contextlib.suppress(Exception):
            return pickle.loads(self._cache.store.verified(found) or b""), found.uid
        return None, found.uid

    def put(self, key: str, value: object, replaces: int | None, seconds: float = 0) -> int | None:
        """Returns the uid of the entry. Of two processes that write at once, the first wins."""
        put = self._cache.store.put(
            key, pickle.dumps(value), {"compile_seconds": f"{seconds:.3f}"}, replaces
        )
        return None if isinstance(put, str) else put.uid

    @property
    def revocation(self) -> str:
        return f"revoked.{self._version}"

    def is_revoked(self) -> bool:
        if not self._is_revoked and time.monotonic() - self._asked > _ASK_EVERY_SECONDS:
            store = self._cache.store
            seen = store.glance([self.revocation], "")
            self._is_revoked = bool(seen and seen[0] and store.find(self.revocation))
            self._asked = time.monotonic()
        return self._is_revoked

    def revoke(self, why: str) -> bool:
        """Returns whether it is done. The mark keeps other runs from recording the version anew."""
        self._is_revoked = True
        with contextlib.suppress(Error):
            if _settings.mode() is not _settings.Mode.READ_ONLY:
                self._cache.client.put(self.revocation, why.encode(), wait=False)
                self._cache.store.line.remove_prefix(f"traces.{self._version}.")
                return True
        return False


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
