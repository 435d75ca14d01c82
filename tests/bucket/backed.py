"""Clusters with an object store behind them: founding one, letting it catch up, destroying it."""

from typing import Any

from bucket.stores import Store
from harness import Cluster, Node, wait_until


def found(cluster: Cluster, store: Store, *flags: str, count: int = 1) -> list[Node]:
    """A new cluster on the store, the leader first. It may still be loading."""
    assert not cluster.running
    flags = ("--object-store", store.url, *flags)
    founder = cluster.add(*flags, env=store.env, join=[])
    others = [cluster.add(*flags, env=store.env, join=[founder]) for _ in range(count - 1)]
    leader = cluster.settle()
    return sorted([founder, *others], key=lambda node: node is not leader)


def state(node: Node) -> dict[str, Any]:
    return node.status()["object_store"]


def await_followed(node: Node, timeout: float = 60) -> None:
    """Wait until the store has been read, and has all that the cluster has."""

    def followed() -> bool:
        now = state(node)
        return bool(now and now["loaded"] and now["pending"] == 0)

    wait_until(followed, "the store has followed", timeout)


def destroy(cluster: Cluster) -> None:
    """kill -9 every node, and lose every disk."""
    for node in cluster.running:
        node.wipe()


def leave_behind(cluster: Cluster, store: Store, values: dict[Any, bytes]) -> None:
    """Have a cluster put these in the store, and then destroy it."""
    (node,) = found(cluster, store)
    for key, value in values.items():
        node.client().put(key, value)
    await_followed(node)
    destroy(cluster)
