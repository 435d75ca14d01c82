"""A pinned entry is neither evicted, expired nor forgotten, until it is unpinned or removed."""

import pytest

from harness import MIB, holders, keeps, program, wait_until
from tpucache import Entry, Key, Program, ResourceExhausted

PRECIOUS = program("precious", MIB)


def pins(node):
    return [entry["key"] for entry in node.cli("ls", "--json").json() if entry["pinned"]]


def flood(node, name):
    """Put three times what a node of 4 MiB can hold."""
    for number in range(12):
        node.client().put(f"{name} {number}", program(f"{name} {number}", MIB))


def test_pin_and_unpin_say_whether_there_is_an_entry_and_may_be_repeated(cluster):
    a, b = cluster.start(2)
    cache, structured = a.client(), Key("step", "session", "constants")
    assert (cache.pin("step"), cache.unpin("step")) == (False, False)
    a.cli("pin", "step", expect=1)
    a.cli("unpin", "step", expect=1)
    cache.put("step", b"value")
    assert pins(b) == [], "a pin does not wait for an entry"

    assert cache.pin("step") and cache.pin("step")
    assert pins(b) == ["step"]
    b.cli("unpin", "step")
    b.cli("unpin", "step")
    assert pins(a) == []

    cache.put(structured, b"with constants")
    assert b.client().pin(Key("step", "another session", "constants"))
    assert len(pins(a)) == 1


def test_rm_removes_a_pinned_entry_and_its_pin(node):
    cache = node.client()
    for remove in (["step"], ["--prefix", "st"]):
        cache.put("step", PRECIOUS)
        assert pins(node) == []
        cache.pin("step")

        node.cli("rm", *remove)

        assert (cache.get("step"), node.blob_files()) == (None, [])


def test_a_pin_holds_against_eviction_through_restarts_until_it_is_lifted(cluster):
    nodes = cluster.start(2, "--capacity", "4MiB")
    entry = Entry([Program(PRECIOUS, b"its metadata")])
    nodes[0].client().put("precious", entry)
    nodes[1].cli("pin", "precious")

    flood(nodes[0], "first")
    for node in nodes:
        node.restart()
    cluster.settle()
    flood(nodes[1], "second")

    assert holders(nodes, PRECIOUS) == holders(nodes, b"its metadata") == nodes
    assert all(node.status()["used_bytes"] <= 4 * MIB for node in nodes)
    nodes[0].cli("unpin", "precious")
    flood(nodes[0], "third")
    assert len(holders(nodes, PRECIOUS)) < 2


def test_a_pin_holds_when_the_capacity_is_lowered(cluster):
    node = cluster.add("--capacity", "16MiB")
    node.client().put("precious", PRECIOUS)
    node.client().pin("precious")
    flood(node, "newer")

    node.flags = ["--capacity", "2MiB"]
    node.restart()

    wait_until(lambda: node.status()["used_bytes"] <= 2 * MIB, "the node has made room")
    assert node.client().get("precious") == PRECIOUS


def test_a_node_that_is_full_of_pins_refuses_a_put_and_says_why(cluster):
    node = cluster.add("--capacity", "4MiB")
    cache, values = node.client(), {key: program(key, MIB) for key in "abcd"}
    for key, value in values.items():
        cache.put(key, value)
        cache.pin(key)

    with pytest.raises(ResourceExhausted, match="pinned"):
        cache.put("one more", PRECIOUS)
    assert cache.get_or_compile("one more", lambda: PRECIOUS) == PRECIOUS

    assert {key: cache.get(key) for key in values} == values
    assert node.status()["used_bytes"] == 4 * MIB
    cache.unpin("a")
    assert cache.put("one more", PRECIOUS).created
    assert cache.get("one more") == PRECIOUS


def test_a_pin_holds_against_expiry_under_any_leader_until_it_is_lifted(cluster):
    cluster.start(3, "--time-to-live", "2s")
    leader, other, _ = cluster.voters()
    cache = other.client()
    cache.put("pinned", b"value", wait=False)
    assert cache.pin("pinned")
    cache.put("unpinned", b"value")

    leader.kill()
    wait_until(lambda: not other.keys("unpinned"), "the younger entry expires")

    assert other.keys() == ["pinned"]
    cache.unpin("pinned")
    keeps(lambda: other.keys() == ["pinned"], "its time starts afresh", 0.5)
    wait_until(lambda: other.keys() == [], "it expires")
