"""The cache as a job sees it: calls that give up early, and raise nothing for its troubles."""

import contextlib
import time
from collections.abc import Callable, Iterator

from .._errors import Error, PermissionDenied, Unavailable
from .._native import Client, Declined, Found, Lease, PluginLine
from ._journal import warn_once

# A key holds 4,096 bytes. It starts with a name of any length and ends with the digest.
_KEY_CHARACTERS = 1024
# A failure that takes longer than this has held the job up.
_AT_ONCE_SECONDS = 1


class Store:
    """A call that the cache cannot answer returns None, and its kind of failure is told once."""

    def __init__(self, client: Client) -> None:
        self.line = PluginLine(client)
        self._client = self.line.client
        self._held_up = False
        # Whether the latest call got through.
        self.answers = True

    def glance(self, keys: list[str], note: str) -> tuple[bool, list[str]] | None:
        """Whether the node itself knows of one of the keys, and a note's values near them."""
        with self._tolerated():
            return self.line.glance(list(map(short_key, keys)), note)
        return None

    def find(self, key: str) -> Found | None:
        with self._tolerated():
            return self._client.find(short_key(key))
        return None

    def claim(self, key: str) -> Found | Lease | Declined | None:
        with self._tolerated():
            return self._client.claim(short_key(key), wait=False)
        return None

    def wait_for(
        self, key: str, seconds: float, on_wait: Callable[[str], None]
    ) -> Found | Lease | Declined | None:
        with self._tolerated():
            return self._client.claim(short_key(key), timeout=seconds, on_wait=on_wait)
        return None

    def put(
        self, key: str, serialized: bytes, notes: dict[str, str], replaces: int | None
    ) -> str | None:
        """Returns what went wrong, if anything."""
        with self._tolerated() as errors:
            self._client.put(short_key(key), serialized, wait=False, notes=notes, replaces=replaces)
        return str(errors[0]) if errors else None

    def agree(
        self,
        name: str,
        rank: int,
        size: int,
        value: bytes,
        timeout: float | None,
        warn_after: float,
    ) -> None:
        """Raises what the group has to say: `Disagreement` or `RendezvousTimeout`."""
        unchecked = "agree_on could not check the program"
        with self._tolerated(unchecked, (Unavailable, PermissionDenied)):
            # A meeting waits some seconds for a node to come back, and an outage gets that once.
            if self._held_up:
                self._client.find(name)
            self._client.agree(
                name, rank=rank, size=size, value=value, timeout=timeout, warn_after=warn_after
            )

    @contextlib.contextmanager
    def _tolerated(
        self,
        consequence: str = "going on without the cache",
        errors: tuple[type[Error], ...] = (Error,),
    ) -> Iterator[list[Error]]:
        started = time.monotonic()
        caught: list[Error] = []
        try:
            yield caught
        except errors as error:
            caught.append(error)
            self._held_up |= time.monotonic() - started > _AT_ONCE_SECONDS
            self.answers = not isinstance(error, Unavailable)
            warn_once(type(error).__name__, f"{consequence}: {error}")
        else:
            self._held_up, self.answers = False, True


def short_key(key: str) -> str:
    return key[-_KEY_CHARACTERS:]


def compile_seconds(found: Found) -> float:
    """How long the entry took to compile, or 0 if whoever stored it did not say."""
    with contextlib.suppress(KeyError, ValueError):
        if 0 <= (seconds := float(found.notes["compile_seconds"])) < 2**32:
            return seconds
    return 0
