"""A writer that keeps putting through faults, and remembers what it was promised."""

import itertools
import threading
from typing import Self

import tpucache

from .node import Node
from .values import program
from .waiting import wait_until


class Ledger:
    """Puts new keys through `node` for as long as its `with` block lasts."""

    def __init__(self, node: Node) -> None:
        self.acknowledged: dict[str, tpucache.EntryInfo] = {}
        self.refused: list[str] = []
        self._cache = node.client()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._write, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self.wait_for_progress()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join(60)

    def _write(self) -> None:
        for key in map("ledger/{}".format, itertools.count()):
            try:
                self.acknowledged[key] = self._cache.put(key, program(key))
            except tpucache.Unavailable:
                self.refused.append(key)
            if self._done.wait(0.05):
                return

    def wait_for_progress(self) -> None:
        # Two more, since the first may have been committed before this call.
        target = len(self.acknowledged) + 2
        wait_until(lambda: len(self.acknowledged) >= target, "writes are acknowledged")

    def check(self, node: Node) -> None:
        """Every acknowledged put created its entry, and `node` serves it under the same uid."""
        cache = node.client()
        for key, info in self.acknowledged.items():
            assert info.created, key
            assert cache.get(key) == program(key), key
        assert node.uids().items() >= {(key, info.uid) for key, info in self.acknowledged.items()}
