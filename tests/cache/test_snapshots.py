"""The log is compacted, and nodes that missed its beginning catch up from a snapshot."""

from harness import in_parallel, wait_until

KEYS = sorted(f"key/{number}" for number in range(2500))


def test_late_restarted_and_lagging_nodes_catch_up_after_compaction(cluster, trio):
    leader, follower, lagging = trio
    cache = leader.client()
    cache.put("removed", b"value")
    assert lagging.client().get("removed") == b"value"
    stopped_at = lagging.status()["applied"]
    lagging.kill()

    cache.remove("removed")
    in_parallel(lambda key: cache.put(key, b"value", wait=False), KEYS, threads=16)
    for node in [leader, follower]:
        wait_until(lambda n=node: n.status()["snapshot"] > stopped_at, "the log is compacted")

    for node in [lagging.start(), cluster.add()]:
        wait_until(lambda n=node: n.keys() == KEYS, f"{node} has caught up")
        assert node.client().get(KEYS[0]) == b"value"

    uids = leader.uids()
    for node in cluster.nodes:
        node.kill()
    in_parallel(lambda node: node.start(), cluster.nodes)
    cluster.settle()
    for node in cluster.nodes:
        assert node.uids() == uids
