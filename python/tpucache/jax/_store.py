"""The cache as a job sees it: calls that give up early, and raise nothing for its troubles."""

import contextlib
import time
from collections.abc import Callable, Iterator

from .._errors import Error, PermissionDenied, Unavailable
from .._native import Bundle, Client, Declined, Found, Lease, PluginLine
from .._values import Entry, EntryInfo
from . import _bundle, _settings
from ._exit import before_exit
from ._log import warn_once

# A key holds 4,096 bytes. It starts with a name of any length and ends with the digest.
_KEY_CHARACTERS = 1024
# A failure that takes longer than this has held the job up.
_AT_ONCE_SECONDS = 1


class Store:
    """A call that the cache cannot answer returns None, with one warning for each kind of failure.

    Under `jax_raise_persistent_cache_errors` it raises instead, unless it is `in_background`.
    A bundle is asked before the node, and a job that has no node is not warned of that.
    """

    def __init__(
        self, client: Client, job: str, bundle: Bundle | None, *, in_background: bool = False
    ) -> None:
        self.line, self.bundle, self.job = PluginLine(client, job), bundle, job
        self.has_a_node = self.line.has_a_node
        self._client = self.line.client
        self._counting_client = self.line.counting_client
        self._in_background = in_background
        self._held_up = False
        # False after a call that has not got through to the node.
        self.answers = True
        before_exit(self.line.flush)

    def glance(self, keys: list[str], note: str) -> tuple[bool, list[str]] | None:
        """Whether the node itself knows of one of the keys, and a note's values near them."""
        keys = list(map(short_key, keys))
        seen = self._glance_at_node(keys, note)
        if not self.bundle:
            return seen and seen[:2]
        listed, notes, _ = seen or (False, [], False)
        near = self.bundle.notes_near(keys[0], note) if note else []
        return listed or any(map(self.bundle.has, keys)), near + notes

    def _glance_at_node(self, keys: list[str], note: str) -> tuple[bool, list[str], bool] | None:
        seen, held_up = None, self._held_up
        with self._tolerated():
            seen = self.line.glance(keys, note)
        self._held_up |= held_up  # A glance needs no leader, so it does not end an outage.
        return seen

    def find(self, key: str, *, counted: bool = False) -> Found | None:
        """The node counts a miss only if told to, since the plugin reports its own."""
        if found := self.in_bundle(key):
            return found
        with self._tolerated():
            return (self._counting_client if counted else self._client).find(short_key(key))
        return None

    def in_bundle(self, key: str) -> Found | None:
        """The node may have a block that is newer than the bundle."""
        if self.bundle and (hit := _bundle.find(self.bundle, short_key(key))):
            found, digest = hit
            return None if self.has_blocks() and self.why_blocked(digest) else found
        return None

    def has_blocks(self) -> bool:
        """It raises and warns of nothing, since threads of the plugin's own ask too."""
        with contextlib.suppress(Error):
            return bool(self.bundle and self.bundle.has_blocks) or self.line.glance([], "")[2]
        return False

    def why_blocked(self, digest: bytes) -> str | None:
        with contextlib.suppress(Error):
            bundled = self.bundle and self.bundle.why_blocked(digest)
            return bundled or self.line.why_blocked(digest)
        return None

    def read(self, key: str) -> bytes | None:
        return self.verified(found) if (found := self.find(key)) else None

    def verified(self, found: Found) -> bytes | None:
        with self._tolerated():
            return found.read()
        return None

    def remove(self, key: str) -> None:
        with self._tolerated():
            self._client.remove(key)

    def is_awaited(self, lease: Lease | None) -> bool:
        return lease is not None and self.line.is_awaited(lease)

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
        self, key: str, value: bytes | Entry, notes: dict[str, str], replaces: int | None = None
    ) -> EntryInfo | str:
        """Returns the entry, or what went wrong."""
        with self._tolerated() as errors:
            key = short_key(key)
            return self._client.put(key, value, wait=False, notes=notes, replaces=replaces)
        return str(errors[0])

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
        with self._tolerated(unchecked, (Unavailable, PermissionDenied), may_raise=False):
            # A meeting waits seconds for a node to return. In a known outage, `find` fails at once.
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
        *,
        may_raise: bool = True,
    ) -> Iterator[list[Error]]:
        started = time.monotonic()
        caught: list[Error] = []
        try:
            yield caught
        except errors as error:
            caught.append(error)
            self._held_up |= time.monotonic() - started > _AT_ONCE_SECONDS
            self.answers = not (self.has_a_node and isinstance(error, Unavailable))
            if not self.has_a_node:
                return
            if may_raise and not self._in_background and _settings.raises_errors():
                raise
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
