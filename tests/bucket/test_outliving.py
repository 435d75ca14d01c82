"""Entries and fingerprints outlive every node and disk, and one node reads them back for all."""

import pytest

from bucket.backed import await_followed, destroy, found, leave_behind
from bucket.stores import blob_name
from harness import MIB, holders, in_parallel, program, wait_until
from programs.samples import TARGETS, parts, sample_entry, sample_program
from tpucache import Key

VALUES = {
    "empty": b"",
    "small": program("small"),
    "the same bytes": program("small"),
    "several parts": program("large", 24 * MIB + 1),
    "compressible": bytes(3 * MIB),
    "../../é %2F?#|\\\n" + "k" * 4000: program("odd key"),
}


def test_a_new_cluster_has_the_entries_of_one_that_was_destroyed(cluster, store):
    old = found(cluster, store, count=3)
    for number, (key, value) in enumerate(VALUES.items()):
        old[number % 3].client().put(key, value, notes={"job": "first"})
    structured = old[1].client().put(Key("step", "session", "constants"), sample_entry(2))
    old[2].cli("pin", "small")
    await_followed(old[0])
    uids, old_id = old[0].uids(), old[0].status()["cluster"]
    destroy(cluster)

    new = found(cluster, store, count=3)

    assert new[0].status()["cluster"] != old_id
    cache = new[1].client()
    assert {key: cache.get(key) for key in VALUES} == VALUES
    assert cache.find("small").notes["job"] == "first"
    for key in (Key("step", "session", "changed"), Key("step", "another session", "constants")):
        assert new[2].client().get(key) == parts(sample_program("main", 0))[0]
    for core, proto_key in enumerate(structured.proto_keys):
        for target in TARGETS:
            wanted = parts(sample_program(target, core))
            assert parts(cache.lookup(proto_key, target)) == wanted
            assert parts(cache.lookup_uid(structured.uid, core, target)) == wanted
    await_followed(new[0])
    assert new[2].uids() == uids
    listed = new[0].cli("ls", "--json").json()
    assert [entry["key"] for entry in listed if entry["pinned"]] == ["small"]
    assert not cache.put("small", b"a later value").created


def test_fingerprints_outlive_two_clusters_and_stay_one_to_one(cluster, store):
    (node,) = found(cluster, store)
    table = node.client().fingerprints
    for key in range(50):
        table.register_key(key, 1000 + key)
        assert table.register_value(1000 + key, b"value %d" % key)
    table.register_key(50, 1050)
    await_followed(node)
    destroy(cluster)

    (node,) = found(cluster, store)
    table = node.client().fingerprints
    table.register_key(0, 2000)
    assert not table.register_value(2000, b"another value"), "the key has its value"
    table.register_key(99, 2099)
    assert not table.register_value(2099, b"value 0"), "the value has its key"
    assert table.register_value(1050, b"value 50"), "half a pair is kept too"
    await_followed(node)
    destroy(cluster)

    table = found(cluster, store)[0].client().fingerprints
    assert [table.lookup(key) for key in range(51)] == [b"value %d" % key for key in range(51)]
    assert len(table) == 51


@pytest.mark.parametrize("size", [6000, 16 * MIB], ids=["one chunk", "many chunks"])
def test_one_node_downloads_for_the_whole_cluster(cluster, s3, size):
    value = program("step", size)
    leave_behind(cluster, s3, {"step": value})
    nodes = found(cluster, s3, count=5)
    await_followed(nodes[0])
    before = s3.proxy.downloaded
    s3.proxy.crawl(0.3 / (1 + size // 65_536))  # So that all ask while it is on its way.

    def ask(node):
        return node.client().get_or_compile("step", pytest.fail)

    assert all(got == value for got in in_parallel(ask, nodes * 3))

    assert s3.proxy.count("GET", blob_name(value)) == 1
    assert size <= s3.proxy.downloaded - before < 1.1 * size + 5000
    assert holders(nodes, value) == nodes


def test_a_download_goes_on_when_the_node_that_reads_the_store_dies(cluster, s3):
    value = program("step", 8 * MIB)
    leave_behind(cluster, s3, {"step": value})
    leader, reader, other = found(cluster, s3, count=3)
    await_followed(leader)
    s3.proxy.crawl(0.1)
    source = "import tpucache; print(len(tpucache.Client().get('step')))"
    cluster.worker(reader, source)
    wait_until(reader.temporary_files, "one node reads the store")
    survivor = cluster.worker(other, source)
    wait_until(other.temporary_files, "another reads from it")

    reader.kill()
    s3.proxy.mend()

    assert survivor.finish() == [str(len(value))]
    assert holders([other], value)


def test_an_entry_that_is_evicted_everywhere_comes_back_from_the_store(cluster, store):
    nodes = found(cluster, store, "--capacity", "4MiB", count=2)
    values = {f"{number}": program(f"{number}", MIB) for number in range(12)}
    for key, value in values.items():
        nodes[0].client().put(key, value)
        await_followed(nodes[0])
    assert sum(not holders(nodes, value) for value in values.values()) >= 4

    assert {key: nodes[1].client().get(key) for key in values} == values


def test_a_store_that_is_added_later_gets_all_that_the_cluster_had(cluster, node, folder):
    cache = node.client()
    cache.put("step", b"from before")
    cache.fingerprints.register_key(1, 2)
    cache.fingerprints.register_value(2, b"fingerprint")
    assert node.status()["object_store"] is None

    node.flags += ["--object-store", folder.url]
    await_followed(node.restart())
    destroy(cluster)

    cache = found(cluster, folder)[0].client()
    assert (cache.get("step"), cache.fingerprints.lookup(1)) == (b"from before", b"fingerprint")
