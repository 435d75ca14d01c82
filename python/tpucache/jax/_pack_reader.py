"""Finds small programs in their packs. Most lookups, hit or miss, need no call to the node."""

import threading
import time
from collections.abc import Callable

from . import _pack
from ._pack import Pack, SmallProgram
from ._store import Store

# A miss reloads the index from the node if the index is older than this.
_INDEX_SECONDS = 2
# The packs that are kept in memory, the oldest going first.
_MOST_LOADED_BYTES = 64 << 20
_MOST_LOADED_PACKS = 256
_MOST_WRONG_GUESSES = 8


class PackReader:
    """Reads the packs of one family."""

    def __init__(self, store: Store, family: str, on_use: Callable[[str], None]) -> None:
        """`on_use` is told the key of each pack that has a program which was asked for."""
        self._store = store
        self._on_use = on_use
        self._family = family
        self._lock = threading.Lock()
        # For each program's short digest, the keys of the packs that list it.
        self._index: dict[str, list[str]] = {}
        self._indexed_at = -float("inf")
        # Whether there may be packs that the index lacks, as in an object store.
        self._may_be_more = False
        self._wrong_guesses = 0
        self._loaded: dict[str, Pack] = {}

    def find(self, key: str) -> SmallProgram | None:
        with self._lock:
            if loaded := next((name for name, pack in self._loaded.items() if key in pack), None):
                return self._take(loaded, key)
            for pack_key in self._listing(key):
                if small := self._take(pack_key, key):
                    return small
            return self._guess(key)

    def discard(self, key: str) -> None:
        """Removes the packs that hold the program. Their other programs are compiled anew."""
        with self._lock:
            holding = [pack_key for pack_key, pack in self._loaded.items() if key in pack]
            for pack_key in {*holding, *self._listing(key)}:
                self._store.remove(pack_key)
                self._keep(pack_key, {})

    def _listing(self, key: str) -> list[str]:
        digest = _pack.short_digest(key)
        if digest not in self._index and time.monotonic() - self._indexed_at > _INDEX_SECONDS:
            self._read_index()
        return self._index.get(digest, [])

    def _read_index(self) -> None:
        # No pack has this key, so only an object store makes the node say that there may be one.
        no_pack = _pack.key_of_pack(self._family, "0" * 64)
        self._may_be_more, notes = self._store.glance([no_pack], _pack.INDEX_NOTE) or (False, [])
        self._index, self._indexed_at = {}, time.monotonic()
        for digests in filter(None, map(str.split, notes)):
            pack_key = _pack.key_of_pack(self._family, digests[0])
            for digest in digests:
                self._index.setdefault(_pack.short_digest(digest), []).append(pack_key)

    def _guess(self, key: str) -> SmallProgram | None:
        """Tries the pack that this program would be the first of, which the index may lack.

        A job asks in the same order each time, so a pack's first program is missed first.
        """
        if not self._may_be_more or self._wrong_guesses >= _MOST_WRONG_GUESSES:
            return None
        small = self._take(_pack.key_of_pack(self._family, key), key)
        self._wrong_guesses = 0 if small else self._wrong_guesses + 1
        return small

    def _take(self, pack_key: str, key: str) -> SmallProgram | None:
        if small := self._fetch(pack_key).get(key):
            self._on_use(pack_key)
        return small

    def _fetch(self, pack_key: str) -> Pack:
        """A pack that cannot be had counts as empty, so that its programs do not each try it."""
        if pack_key not in self._loaded:
            self._keep(pack_key, read_pack(self._store, pack_key) or {})
        return self._loaded[pack_key]

    def _keep(self, pack_key: str, pack: Pack) -> None:
        self._loaded[pack_key] = pack
        while len(self._loaded) > 1 and (
            len(self._loaded) > _MOST_LOADED_PACKS
            or sum(map(_pack.size, self._loaded.values())) > _MOST_LOADED_BYTES
        ):
            del self._loaded[next(iter(self._loaded))]


def read_pack(store: Store, pack_key: str) -> Pack | None:
    value = store.read(pack_key)
    try:
        return None if value is None else _pack.decode(value)
    except (TypeError, ValueError):
        return None
