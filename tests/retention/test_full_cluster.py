"""What a cluster keeps when every store is full."""

import re
import time

import pytest

from harness import MIB, holders, in_parallel, keeps, program, wait_until

CAPACITY = 20 * MIB


def values(name, count):
    return {f"{name}/{number}": program(f"{name}/{number}", MIB) for number in range(count)}


def full_size(cluster, count, *flags):
    return cluster.start(count, "--capacity", CAPACITY, *flags)


def fill(nodes, name="cold"):
    """Put more on each node than it holds. Nobody reads it."""
    for node in nodes:
        cache = node.client()
        for key, value in values(f"{name}/{node.name}", 25).items():
            cache.put(key, value)


def lost(node, wanted):
    cache = node.client()
    return [key for key, value in wanted.items() if cache.get(key) != value]


def received(nodes):
    def of(node):
        lines = node.http("/metrics")[1].splitlines()
        return next(int(it.split()[1]) for it in lines if it.startswith("tpucache_received_bytes"))

    return sum(map(of, nodes))


@pytest.fixture
def slices(cluster):
    """Three full slices of two hosts, beside stable nodes that have the votes and no room."""
    cluster.start(3, "--stable", "--capacity", 1)
    slices = [full_size(cluster, 2, "--failure-domain", name) for name in "abc"]
    fill([node for hosts in slices for node in hosts])
    return slices


def test_durable_puts_outlive_their_slice(slices):
    new, cache = values("new", 12), slices[0][0].client()

    assert all(cache.put(key, value).durable for key, value in new.items())
    time.sleep(3)
    for node in slices[0]:
        node.kill()

    assert lost(slices[1][0], new) == []


def test_the_copying_comes_to_an_end(cluster, slices):
    for node in slices[0]:
        node.kill()
    time.sleep(6)

    moved = received(cluster.running)

    keeps(lambda: received(cluster.running) == moved, "nothing moves", seconds=6, poll=1)
    assert all(node.status()["used_bytes"] <= CAPACITY for node in cluster.running)


def test_what_a_slice_has_read_outlives_it_and_a_sweep(cluster):
    stable, hosts = (
        full_size(cluster, 3, "--stable"),
        full_size(cluster, 2, "--failure-domain", "a"),
    )
    fill(stable)
    hot = values("hot", 5)
    for key, value in hot.items():
        hosts[0].client().put(key, value)
    for cache in (node.client() for node in hosts):
        assert all(cache.view(key) for key in hot for _ in range(100))

    fill(stable, "sweep")
    for node in hosts:
        node.wipe()
    fill(stable, "another sweep")

    assert lost(stable[0], hot) == []


def test_a_hosts_hot_set_crosses_the_network_once(cluster):
    writer, *_ = nodes = full_size(cluster, 4)
    fill(nodes)
    hot = values("hot", 4)
    for key, value in hot.items():
        writer.client().put(key, value)
    reader = min(nodes, key=lambda node: sum(len(holders([node], it)) for it in hot.values()))
    assert lost(reader, hot) == []

    for _ in range(40):
        assert all(holders([reader], value) for value in hot.values())
        assert lost(reader, hot) == []


def test_a_pinned_entry_outlives_both_of_its_holders(cluster):
    nodes, pinned = full_size(cluster, 6), program("pinned", MIB)
    nodes[0].client().put("pinned", pinned)
    nodes[0].cli("pin", "pinned")
    fill(nodes)

    for holder in holders(nodes, pinned):
        holder.stop()
        cluster.settle()

    assert cluster.running[0].client().get("pinned") == pinned


@pytest.mark.parametrize("threads", [1, 4])
def test_what_fits_in_the_cluster_is_compiled_once(cluster, threads):
    node, wanted, compiled = full_size(cluster, 3)[1], values("step", 52), []

    def need(key):
        # One client would stop waiting for a busy machine once it had lost five seconds in all.
        cache = node.client()
        assert cache.get_or_compile(key, lambda: compiled.append(key) or wanted[key]) == wanted[key]

    for _ in range(3):
        in_parallel(need, wanted, threads)

    assert sorted(compiled) == sorted(wanted)


def test_a_slow_compile_and_a_much_read_one_outlast_a_restart_and_a_sweep(cluster):
    (node,), kept = full_size(cluster, 1), values("kept", 2)
    node.client().put("kept/0", kept["kept/0"], notes={"compile_seconds": "600"})
    node.client().put("kept/1", kept["kept/1"])
    assert all(node.client().view("kept/1") for _ in range(20))

    node.stop()
    fill([node.start()])

    assert lost(node, kept) == []


def test_a_node_that_stops_hands_over_what_is_used_and_names_what_it_leaves(cluster):
    (stays,) = cluster.start(1, "--capacity", MIB)
    (leaves,) = full_size(cluster, 1)
    own = {key: program(key, MIB) for key in ("unused", "used", "also unused")}
    for key, value in own.items():
        leaves.client().put(key, value, wait=False)
    wait_until(stays.blob_files, "the other node is full")
    assert all(leaves.client().view("used") for _ in range(3))

    leaves.stop()

    assert holders([stays], own["used"])
    (line,) = (line for line in leaves.log().splitlines() if "leaving behind" in line)
    # The one whose copy the other node is about to evict may not be named.
    assert set(re.findall(r'"(.+?)"', line)) in ({"unused"}, {"also unused"}, own.keys() - {"used"})
