"""The cache as a compile sees it: calls that give up early and never raise."""

import contextlib
from collections.abc import Callable, Iterator

import jax

from .._errors import Error
from .._native import Client, Declined, Found, Lease
from . import _internals
from ._journal import warn_once

# A key holds 4,096 bytes. It starts with a name of any length and ends with the digest.
_KEY_CHARACTERS = 1024


class Store:
    """A call that the cache cannot answer returns None, and its kind of failure is told once."""

    def __init__(self, client: Client) -> None:
        self._client = client.impatient()

    def find(self, key: str) -> Found | None:
        with _tolerated():
            return self._client.find(key[-_KEY_CHARACTERS:])
        return None

    def claim(self, key: str) -> Found | Lease | Declined | None:
        with _tolerated():
            return self._client.claim(key[-_KEY_CHARACTERS:], wait=False)
        return None

    def wait_for(
        self, key: str, seconds: float, on_wait: Callable[[str], None]
    ) -> Found | Lease | Declined | None:
        with _tolerated():
            return self._client.claim(key[-_KEY_CHARACTERS:], timeout=seconds, on_wait=on_wait)
        return None

    def put(self, key: str, serialized: bytes, seconds: float, replaces: int | None) -> None:
        # The first two are all that a file of JAX's directory has beside the executable.
        notes = {
            "compile_seconds": f"{seconds:.3f}",
            "compression": _internals.compression(),
            "jax": jax.__version__,
        }
        with _tolerated():
            self._client.put(
                key[-_KEY_CHARACTERS:], serialized, wait=False, notes=notes, replaces=replaces
            )


def compile_seconds(found: Found) -> float:
    """How long the entry took to compile, or 0 if whoever stored it did not say."""
    with contextlib.suppress(KeyError, ValueError):
        if 0 <= (seconds := float(found.notes["compile_seconds"])) < 2**32:
            return seconds
    return 0


@contextlib.contextmanager
def _tolerated() -> Iterator[None]:
    try:
        yield
    except Error as error:
        warn_once(type(error).__name__, f"going on without the cache: {error}")
