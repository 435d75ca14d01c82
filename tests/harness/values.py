"""Stand-ins for compiled programs, and where their blobs are on disk."""

import random
from collections.abc import Iterable
from pathlib import Path

from .node import Node

MIB = 1 << 20


def program(name: str, size: int = 6000) -> bytes:
    """Incompressible bytes that depend on `name` alone."""
    return random.Random(name).randbytes(size)


def blob_of(node: Node, value: bytes) -> Path | None:
    """The file in which `node` holds exactly these bytes."""
    for file in node.blob_files():
        try:
            if file.stat().st_size == len(value) and file.read_bytes() == value:
                return file
        except FileNotFoundError:
            continue  # Evicted as we looked.
    return None


def holders(nodes: Iterable[Node], value: bytes) -> list[Node]:
    """Those of the nodes that have `value` on disk. Looking, unlike a `get`, makes no copy."""
    return [node for node in nodes if blob_of(node, value)]
