"""The blob store: eviction by bytes, and damaged or lost files that never become wrong bytes."""

import contextlib
import os

import pytest

from harness import MIB, blob_of, holders, keeps, program, rpc, wait_until

VALUE = program("step", 3 * MIB)


def flip_a_byte(file):
    """Damage that keeps the size and the time of modification."""
    before = file.stat()
    file.chmod(0o600)
    with file.open("r+b") as blob:
        byte = os.pread(blob.fileno(), 1, 2 * MIB)[0]
        os.pwrite(blob.fileno(), bytes([byte ^ 1]), 2 * MIB)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(file):
    file.chmod(0o600)
    os.truncate(file, MIB)


def bytes_on_disk(node):
    return sum(file.stat().st_size for file in node.blob_files())


def test_the_least_recently_used_bytes_are_evicted(cluster):
    (node,) = cluster.start(1, "--capacity", "10MiB")
    cache = node.client()
    values = {key: program(key, 3 * MIB) for key in "abcd"}
    for key in "abc":
        cache.put(key, values[key])
    assert cache.get("a") == values["a"]

    cache.put("d", values["d"])

    assert [key for key in values if cache.get(key) == values[key]] == ["a", "c", "d"]
    assert node.status()["used_bytes"] == bytes_on_disk(node) == 9 * MIB

    cache.put("large", program("large", 8 * MIB))
    assert bytes_on_disk(node) == 8 * MIB


def test_eviction_does_not_disturb_a_reader(cluster):
    (node,) = cluster.start(1, "--capacity", "4MiB")
    cache = node.client()
    cache.put("step", VALUE)
    view = cache.view("step")

    cache.put("next", program("next", 3 * MIB))

    assert blob_of(node, VALUE) is None
    assert view == VALUE


def test_a_spare_copy_is_evicted_before_an_older_last_copy(cluster):
    # The other node has room for the shared value alone.
    node = cluster.add("--capacity", "5MiB")
    (other,) = cluster.start(1, "--capacity", "1MiB")
    cache, shared = node.client(), program("shared", MIB)
    cache.put("only here", VALUE, wait=False)
    assert other.client().put("shared", shared).durable
    # Meanwhile the leader tells the node which of its copies are spare.
    keeps(lambda: len(node.blob_files()) == 2, "nothing is evicted while there is room", seconds=1)

    cache.put("new", program("new", 2 * MIB), wait=False)

    assert holders(cluster.nodes, VALUE) == [node]
    assert holders(cluster.nodes, shared) == [other]


def test_a_node_that_restarts_with_less_capacity_shrinks_to_it(node):
    for key in "abc":
        node.client().put(key, program(key, MIB))

    node.flags = ["--capacity", "2MiB"]
    node.restart()

    wait_until(lambda: node.status()["used_bytes"] == 2 * MIB, "one blob is evicted")
    assert bytes_on_disk(node) == 2 * MIB


def test_equal_values_share_a_file_until_the_last_is_removed(node):
    cache = node.client()
    cache.put("a", VALUE)
    cache.put("b", VALUE)
    assert len(node.blob_files()) == 1

    cache.remove("a")
    assert cache.get("b") == VALUE

    cache.remove("b")
    wait_until(lambda: not node.blob_files(), "the file is deleted")


@pytest.mark.parametrize("damage", [flip_a_byte, truncate, os.unlink])
def test_a_damaged_blob_is_fetched_again(cluster, damage):
    node, _ = cluster.start(2)
    cache = node.client()
    cache.put("step", VALUE)
    assert cache.get("step") == VALUE

    damage(blob_of(node, VALUE))

    assert cache.view("step") == VALUE
    assert blob_of(node, VALUE)


def test_damage_done_while_the_node_was_down_is_a_miss(node):
    node.client().put("step", VALUE)
    node.stop()
    flip_a_byte(blob_of(node, VALUE))

    assert node.start().client().get("step") is None
    assert node.blob_files() == []


@pytest.mark.parametrize("spoilt", [0, 1], ids=["first copy", "second copy"])
def test_one_bad_disk_poisons_no_other_node(trio, spoilt):
    trio[0].client().put("step", VALUE)
    sources = holders(trio, VALUE)
    (reader,) = (node for node in trio if node not in sources)

    flip_a_byte(blob_of(sources[spoilt], VALUE))

    assert reader.client().get("step") == VALUE


def test_an_entry_with_no_good_copy_is_a_miss_that_the_next_put_replaces(trio):
    old = trio[0].client().put("step", VALUE)
    sources = holders(trio, VALUE)
    (reader,) = (node for node in trio if node not in sources)
    for source in sources:
        flip_a_byte(blob_of(source, VALUE))

    assert reader.client().get("step") is None

    new = reader.client().put("step", b"compiled again")
    assert new.created and new.uid != old.uid
    for node in trio:
        wait_until(lambda n=node: n.client().get("step") == b"compiled again", "it is replaced")


def test_an_evicted_entry_is_compiled_again(cluster):
    (node,) = cluster.start(1, "--capacity", "4MiB")
    cache = node.client()
    cache.put("step", VALUE)
    cache.put("next", program("next", 3 * MIB))

    assert cache.get_or_compile("step", lambda: b"compiled again") == b"compiled again"
    assert cache.get("step") == b"compiled again"


@pytest.mark.parametrize("count", [1, 3])
def test_full_nodes_keep_the_newest_entries_of_a_burst_after_a_pause(cluster, count):
    cache = cluster.start(count, "--capacity", "6MiB")[0].client()
    for key in "abcdef":
        cache.put(key, program(key, MIB))
    # Long enough for a lone voter's lease to run out, were it to depend on heartbeats.
    keeps(lambda: cluster.nodes[0].status()["leader"], "an idle node has a leader", seconds=3)

    for key in "wxyz":
        cache.put(key, program(key, MIB))

    assert [key for key in "wxyz" if cache.get(key) == program(key, MIB)] == list("wxyz")


def test_a_put_that_is_cancelled_as_it_is_synced_leaves_an_entry_or_no_file(cluster):
    (node,) = cluster.start(1)

    def has_every_byte():
        with contextlib.suppress(FileNotFoundError):
            return any(draft.stat().st_size == 40 * MIB for draft in node.temporary_files())

    with rpc.channel(node.addr) as channel:
        for key in "abc":
            put = rpc.stub(channel).Put.future(rpc.upload(key, program(key, 40 * MIB)), timeout=60)
            while not (put.done() or has_every_byte()):
                pass
            put.cancel()
            wait_until(lambda: not node.temporary_files(), "the draft is gone")

    wait_until(lambda: len(node.blob_files()) == len(node.keys()), "every file has its entry")
