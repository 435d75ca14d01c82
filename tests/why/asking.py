"""Asks a node about misses and use, through a stock gRPC client."""

from typing import Any

from harness import Node, rpc, wait_until


def call(node: Node, method: str, **fields: Any) -> Any:
    request = getattr(rpc.messages(), f"{method}Request")(**fields)
    with rpc.channel(node.addr) as channel:
        return getattr(rpc.stub(channel), method)(request, timeout=30)


def why_key(node: Node, key: str) -> Any:
    return call(node, "Why", key={"prefix": key})


def misses_of(node: Node, job: str, count: int) -> list[Any]:
    """A job's misses, the oldest first, once so many have reached the node."""

    def all_of_them() -> list[Any]:
        misses = call(node, "Why", job=job).misses
        return list(reversed(misses)) if len(misses) >= count else []

    misses = wait_until(all_of_them, f"{count} misses of {job} are known")
    assert len(misses) == count, misses
    return misses


def lookups(node: Node) -> tuple[int, int]:
    status = call(node, "Status")
    return status.hits, status.misses
