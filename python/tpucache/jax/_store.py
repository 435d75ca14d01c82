"""The cache as a job sees it: calls that give up early, and raise nothing for its troubles."""

import contextlib
import time
from collections.abc import Callable, Iterator

import jax

from .._errors import Error, PermissionDenied, Unavailable
from .._native import Client, Declined, Found, Lease
from . import _internals
from ._journal import warn_once

# A key holds 4,096 bytes. It starts with a name of any length and ends with the digest.
_KEY_CHARACTERS = 1024
# A failure that takes longer than this has held the job up.
_AT_ONCE_SECONDS = 1


class Store:
    """A call that the cache cannot answer returns None, and its kind of failure is told once."""

    def __init__(self, client: Client) -> None:
        self._client = client.impatient()
        self._held_up = False

    def find(self, key: str) -> Found | None:
        with self._tolerated():
            return self._client.find(key[-_KEY_CHARACTERS:])
        return None

    def claim(self, key: str) -> Found | Lease | Declined | None:
        with self._tolerated():
            return self._client.claim(key[-_KEY_CHARACTERS:], wait=False)
        return None

    def wait_for(
        self, key: str, seconds: float, on_wait: Callable[[str], None]
    ) -> Found | Lease | Declined | None:
        with self._tolerated():
            return self._client.claim(key[-_KEY_CHARACTERS:], timeout=seconds, on_wait=on_wait)
        return None

    def put(self, key: str, serialized: bytes, seconds: float, replaces: int | None) -> None:
        # The first two are all that a file of JAX's directory has beside the executable.
        notes = {
            "compile_seconds": f"{seconds:.3f}",
            "compression": _internals.compression(),
            "jax": jax.__version__,
        }
        with self._tolerated():
            self._client.put(
                key[-_KEY_CHARACTERS:], serialized, wait=False, notes=notes, replaces=replaces
            )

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
    ) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except errors as error:
            self._held_up |= time.monotonic() - started > _AT_ONCE_SECONDS
            warn_once(type(error).__name__, f"{consequence}: {error}")
        else:
            self._held_up = False


def compile_seconds(found: Found) -> float:
    """How long the entry took to compile, or 0 if whoever stored it did not say."""
    with contextlib.suppress(KeyError, ValueError):
        if 0 <= (seconds := float(found.notes["compile_seconds"])) < 2**32:
            return seconds
    return 0
