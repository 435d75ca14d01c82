"""What vanishes from the store is written again, and clusters on one store respect each other."""

import time

import pytest

from bucket.backed import await_followed, destroy, found, leave_behind, state
from bucket.stores import blob_name, record_name
from harness import keeps, program, wait_until

VALUES = {key: program(key) for key in map(str, range(20))}


def fill_and_lose_the_objects(node, store):
    for key, value in VALUES.items():
        node.client().put(key, value)
    node.client().fingerprints.register_key(1, 2)
    node.client().fingerprints.register_value(2, b"fingerprint")
    await_followed(node)
    objects = store.names("blobs") | store.names("entries")
    for name in objects | store.names("fingerprints"):
        store.delete(name)
    return objects


def neighbour(cluster, store, *flags):
    """A cluster of its own on the same store."""
    node = cluster.add("--object-store", store.url, *flags, env=store.env, join=[])
    await_followed(node)
    return node


def test_a_new_leader_reports_nothing_pending_only_once_the_store_has_all(cluster, store):
    leader, *others = found(cluster, store, count=3)
    objects = fill_and_lose_the_objects(leader, store)

    leader.stop()
    await_followed(cluster.leader(others))

    assert store.names() >= objects
    destroy(cluster)
    (heir,) = found(cluster, store)
    assert {key: heir.client().get(key) for key in VALUES} == VALUES
    assert heir.client().fingerprints.lookup(1) == b"fingerprint"


def test_a_leader_that_stays_writes_them_again_too(cluster, folder):
    (node,) = found(cluster, folder)

    objects = fill_and_lose_the_objects(node, folder)

    wait_until(lambda: folder.names() >= objects, "the objects are back", timeout=45)
    wait_until(lambda: folder.names("fingerprints"), "so are the fingerprints")
    await_followed(node)


def test_an_entry_that_neither_a_node_nor_the_store_has_is_forgotten(cluster, folder):
    leave_behind(cluster, folder, {"step": program("step")})
    node = neighbour(cluster, folder)
    folder.delete(blob_name(program("step")))

    node.restart()

    wait_until(lambda: node.keys() == [], "it is forgotten")
    await_followed(node)


def test_another_clusters_removal_is_followed_and_not_undone(cluster, store):
    keeper = neighbour(cluster, store)
    for key in ["bad", "good"]:
        keeper.client().put(key, program(key))
    await_followed(keeper)
    remover = neighbour(cluster, store)
    assert remover.client().remove("bad")
    await_followed(remover)

    await_followed(keeper.restart())

    wait_until(lambda: keeper.keys() == ["good"], "the keeper has followed")
    assert store.names("entries") == {record_name("good")}
    assert keeper.client().put("bad", b"mended").created
    await_followed(keeper)
    assert remover.client().get("bad") == b"mended"


@pytest.mark.parametrize("theirs", ["4s", "30d"])
def test_what_one_cluster_uses_or_pins_does_not_expire_in_another(cluster, store, theirs):
    user = neighbour(cluster, store, "--time-to-live", theirs)
    for key in ["used", "pinned"]:
        user.client().put(key, program(key))
    user.client().pin("pinned")
    await_followed(user)
    idler = neighbour(cluster, store, "--time-to-live", "4s")
    idler.client().put("unused", program("unused"))
    wanted = {
        name for key in ["used", "pinned"] for name in [record_name(key), blob_name(program(key))]
    }

    def is_kept():
        time.sleep(0.2)
        return user.client().get("used") and store.names() >= wanted

    keeps(is_kept, "the store has both", seconds=14)
    wait_until(lambda: is_kept() and record_name("unused") not in store.names(), "one has expired")
    assert state(idler)["problem"] is None
