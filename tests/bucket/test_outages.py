"""A store that is down, hung or slow delays no hit and no put, and is caught up with later."""

import pytest

from bucket.backed import await_followed, destroy, found, leave_behind, state
from bucket.proxy import Proxy
from bucket.stores import blob_name
from harness import MIB, program, wait_until, within
from tpucache import Unavailable


@pytest.mark.parametrize(
    "trouble",
    [Proxy.refuse, Proxy.hang, lambda proxy: proxy.crawl(3)],
    ids=["down", "hung", "slow"],
)
def test_hits_puts_and_fingerprints_do_not_wait_for_the_store(cluster, s3, trouble):
    """One request to the store takes longer than a whole round of calls may."""
    leader, mirror = found(cluster, s3, count=2)
    await_followed(leader)
    writer, reader = mirror.client(), leader.client()
    values = {f"{number}": program(f"{number}") for number in range(20)}
    trouble(s3.proxy)

    for number, (key, value) in enumerate(values.items()):
        with within(3):
            assert writer.put(key, value).durable
            assert writer.get(key) == reader.get(key) == value
            writer.fingerprints.register_key(number, number)
            assert writer.fingerprints.register_value(number, key.encode())
    with within(10):  # Misses wait a moment for the store, but not each of them.
        assert [reader.get(f"absent {number}") for number in range(50)] == [None] * 50
    assert state(mirror)["pending"] > 0

    s3.proxy.mend()
    await_followed(leader)
    destroy(cluster)
    cache = found(cluster, s3)[0].client()
    assert {key: cache.get(key) for key in values} == values
    assert len(cache.fingerprints) == len(values)


def test_a_cluster_that_starts_without_its_store_caches_but_takes_no_fingerprint(cluster, s3):
    leave_behind(cluster, s3, {"old": b"from the store"})
    s3.proxy.hang()
    cache = found(cluster, s3)[0].client()

    with within(3):
        assert cache.put("new", b"value").created
        assert cache.get("new") == b"value"
    with within(10):
        assert cache.get_or_compile("absent", lambda: b"compiled") == b"compiled"
    with within(10), pytest.raises(Unavailable, match="object store"):
        cache.fingerprints.register_key(1, 2)

    s3.proxy.mend()
    wait_until(lambda: cache.get("old") == b"from the store", "the store is read")
    await_followed(cluster.leader())
    cache.fingerprints.register_key(1, 2)


@pytest.mark.parametrize("trouble", [Proxy.refuse, Proxy.hang], ids=["down", "hung"])
def test_a_job_compiles_what_only_the_silent_store_has(cluster, s3, trouble):
    values = {f"{number}": program(f"{number}") for number in range(5)}
    leave_behind(cluster, s3, values)
    (node,) = found(cluster, s3)
    await_followed(node)
    cache, kept = node.client(), values.popitem()
    trouble(s3.proxy)

    with within(10):
        for key in values:
            assert cache.get_or_compile(key, lambda: b"compiled") == b"compiled"

    wait_until(lambda: state(node)["problem"], "the status names the problem")
    s3.proxy.mend()
    wait_until(lambda: cache.get(kept[0]) == kept[1], "the store is read again")
    wait_until(lambda: not state(node)["problem"], "the problem is gone from the status")


def test_uploads_resume_after_every_node_is_killed(cluster, s3):
    nodes = found(cluster, s3, count=3)
    await_followed(nodes[0])
    large, small = program("large", 24 * MIB), program("small")
    s3.proxy.crawl(0.2)
    nodes[1].client().put("large", large)
    wait_until(lambda: s3.proxy.uploaded > 200_000, "the upload is under way")
    s3.proxy.refuse()
    nodes[2].client().put("small", small)

    for node in nodes:
        node.kill()
    assert blob_name(large) not in s3.names()
    s3.proxy.mend()
    for node in nodes:
        node.start(wait=False)

    await_followed(nodes[0].wait_ready())
    destroy(cluster)
    cache = found(cluster, s3)[0].client()
    assert (cache.get("large"), cache.get("small")) == (large, small)


def test_a_new_leader_uploads_what_the_old_one_could_not(cluster, s3):
    leader, *others = found(cluster, s3, count=3)
    s3.proxy.refuse()
    assert leader.client().put("step", program("step")).durable

    leader.wipe()
    s3.proxy.mend()

    await_followed(cluster.leader(others))
    destroy(cluster)
    assert found(cluster, s3)[0].client().get("step") == program("step")
