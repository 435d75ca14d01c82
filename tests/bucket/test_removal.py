"""A removal reaches the store, and until it has, the entry is not read back from there."""

import pytest

from bucket.backed import await_followed, destroy, found, leave_behind, state
from bucket.proxy import READS, WRITES
from bucket.stores import blob_name, record_name
from harness import keeps, program, wait_until
from programs.samples import sample_entry
from tpucache import Key, ResourceExhausted

VALUES = {key: program(key) for key in ("old/1", "old/2", "older", "single", "kept")}
KEPT = {record_name("kept"), blob_name(VALUES["kept"])}


def remove_all_but_one(node):
    node.cli("rm", "single", expect=None)
    node.cli("rm", "--prefix", "old", expect=None)


def present(node):
    return [key for key in VALUES if node.client().get(key) is not None]


def test_rm_and_rm_prefix_delete_records_and_the_blobs_that_nothing_else_needs(cluster, store):
    leader, mirror = found(cluster, store, count=2)
    for key, value in (VALUES | {"old/twin": VALUES["kept"]}).items():
        mirror.client().put(key, value)
    mirror.client().put(Key("old/step", "session", "constants"), sample_entry(1))
    await_followed(leader)
    assert store.names() >= {*map(record_name, VALUES), *map(blob_name, VALUES.values())}

    remove_all_but_one(mirror)

    await_followed(leader)
    assert store.names() == KEPT
    destroy(cluster)
    assert present(found(cluster, store)[0]) == ["kept"]


def test_a_removed_entry_is_not_read_back_while_the_store_still_has_it(cluster, s3):
    leave_behind(cluster, s3, VALUES)
    leader, *others = found(cluster, s3, count=3)
    await_followed(leader)
    s3.proxy.refuse(WRITES)

    remove_all_but_one(leader)

    keeps(lambda: present(others[0]) == ["kept"], "they stay removed", 1)
    leader.kill()
    cluster.leader()
    keeps(lambda: present(others[1]) == ["kept"], "they stay removed under a new leader", 1)
    assert s3.names("entries") == set(map(record_name, VALUES))
    s3.proxy.mend()
    await_followed(others[0])
    assert (s3.names(), present(others[0])) == (KEPT, ["kept"])


def test_a_removal_covers_what_a_new_cluster_has_not_read_yet(cluster, s3):
    leave_behind(cluster, s3, VALUES)
    s3.proxy.refuse()
    (node,) = found(cluster, s3)

    remove_all_but_one(node)
    node.client().put("old/1", b"put after the removal")
    s3.proxy.mend()

    await_followed(node)
    assert node.keys() == ["kept", "old/1"]
    assert s3.names("entries") == {record_name("kept"), record_name("old/1")}
    destroy(cluster)
    assert found(cluster, s3)[0].client().get("old/1") == b"put after the removal"


def test_a_removal_by_constants_covers_the_session_that_stored_the_entry(cluster, s3):
    stored = Key("step", "session", "constants")
    leave_behind(cluster, s3, {stored: b"value"})
    s3.proxy.refuse(READS)
    (node,) = found(cluster, s3)

    node.client().remove(Key("step", const_fingerprint="constants"))
    keeps(lambda: not state(node)["loaded"], "the store cannot be read", 1.5)
    s3.proxy.mend()

    await_followed(node)
    assert (node.keys(), s3.names("entries")) == ([], set())


def test_a_removal_during_an_upload_leaves_nothing_behind(cluster, s3):
    (node,) = found(cluster, s3)
    await_followed(node)
    s3.proxy.hang()
    node.client().put("step", program("step"))
    wait_until(lambda: s3.proxy.count("PUT"), "the upload has begun")

    node.cli("rm", "step")
    s3.proxy.mend()

    await_followed(node)
    assert s3.names() == set()


def test_a_replaced_or_expired_entry_leaves_the_store(cluster, folder):
    (node,) = found(cluster, folder, "--time-to-live", "2s")
    cache = node.client()
    cache.put("unused", b"unused")
    first = cache.put("step", b"first")
    cache.pin("step")
    wait_until(lambda: record_name("unused") in folder.names(), "the store has it")

    cache.put("step", b"second", replaces=first.uid)

    wanted = {record_name("step"), blob_name(b"second")}
    wait_until(lambda: folder.names() == wanted, "only the new value is left")
    assert cache.get("unused") is None


def test_removals_that_the_store_cannot_follow_are_bounded(cluster, s3):
    s3.proxy.refuse()
    (node,) = found(cluster, s3)

    refusals = (node.cli("rm", "--prefix", f"{number}/", expect=None) for number in range(300))
    refusal = next(outcome for outcome in refusals if outcome.code == 3)

    assert "object store" in refusal.stderr and state(node)["pending"] <= 300
    with pytest.raises(ResourceExhausted):
        node.client().remove("step")
    assert node.client().put("step", b"value").created
    s3.proxy.mend()
    await_followed(node)
    assert node.client().remove("step")
