"""Looks into the nodes' data directories, which tells who holds a value without making a copy."""

import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from blake3 import blake3

from .history import Call, Sighting

NAME_DIGITS = 16


def name_of(value: bytes) -> str:
    """What the history calls a value: the start of its blob's name."""
    return blake3(value).hexdigest()[:NAME_DIGITS]


@dataclass(frozen=True)
class Disks:
    directories: dict[str, Path]
    """By the names of their nodes."""

    def files(self, value: bytes) -> dict[str, Path]:
        """Where each node would keep the value."""
        digest = blake3(value).hexdigest()
        return {
            node: directory / "blobs" / digest[:2] / digest
            for node, directory in self.directories.items()
        }

    def look_for(self, value: bytes, call: Call) -> Sighting:
        start = time.monotonic()
        holders = {name_of(value): [node for node, at in self.files(value).items() if at.exists()]}
        return Sighting(start=start, end=time.monotonic(), holders=holders, call=call.id)

    def census(self) -> Sighting:
        start = time.monotonic()
        holders = defaultdict(list)
        for node, directory in self.directories.items():
            for file in directory.glob("blobs/*/*"):
                holders[file.name[:NAME_DIGITS]].append(node)
        return Sighting(start=start, end=time.monotonic(), holders=holders)
