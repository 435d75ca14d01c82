"""A disk that is full or read-only stops what must be written, and nothing else."""

import contextlib
import shutil

import pytest

import tpucache
from faults.disk import Disk
from harness import MIB, cli, in_parallel, keeps, program, wait_until, within

pytestmark = pytest.mark.system

HELD, LARGE = program("held", MIB), program("large", 8 * MIB)

each_role = pytest.mark.parametrize("role", ["alone", "leader", "voter", "mirror"])


@pytest.fixture
def role():
    return "alone"


@pytest.fixture
def on_disk(cluster, role):
    """A node in that role, which holds a value, and its small disk."""
    before, after = {"alone": (0, 0), "leader": (0, 2), "voter": (2, 0), "mirror": (1, 0)}[role]
    nodes = [cluster.define() for _ in range(before + 1 + after)]
    disk = Disk(cluster, node := nodes[before])
    for each in nodes:
        each.start()
    cluster.settle()
    node.client().put("held", HELD)
    return node, disk


def overflow_the_log(cluster, node):
    """Entries with no blob, and with more notes than the log's file has room for."""

    def put_through(writer):
        for number in range(40):
            writer.client().put(f"notes/{number}", b"", notes={"ballast": "x" * 60_000})

    if peers := [peer for peer in cluster.nodes if peer is not node]:
        put_through(peers[0])  # The rest of the cluster does not notice.
    else:
        with pytest.raises(tpucache.Error):
            put_through(node)


def check_is_not_in_the_way(node, cause):
    cache = node.client()
    keeps(lambda: cache.get("held") == HELD and node.answers("/readyz"), "it serves", seconds=1)
    with within(10):
        assert cache.get_or_compile("large", lambda: LARGE) == LARGE
    with pytest.raises(tpucache.Error, match=cause):
        cache.put("large", LARGE)


def check_works_again(cluster, node):
    def stores():
        with contextlib.suppress(tpucache.Error):
            return node.client().put("large", LARGE)

    wait_until(stores, "a put succeeds")
    assert node.client().get("large") == LARGE
    assert not (node.data_dir / "damaged").exists()
    cluster.check_whole()


@pytest.mark.parametrize("role", ["alone", "voter"])
def test_a_value_that_does_not_fit_on_the_disk_is_refused_until_there_is_room(cluster, on_disk):
    node, disk = on_disk
    disk.fill(leaving=4 * MIB)

    with pytest.raises(tpucache.ResourceExhausted, match="disk is full"):
        node.client().put("large", LARGE)

    assert node.temporary_files() == [] and node.keys() == ["held"]
    check_is_not_in_the_way(node, "disk is full")
    disk.make_room()
    check_works_again(cluster, node)


@pytest.mark.parametrize("role", ["mirror"])
def test_a_put_is_not_called_durable_when_the_only_peer_has_no_room(cluster, on_disk):
    node, disk = on_disk
    disk.fill(leaving=4 * MIB)

    with within(10):
        assert not cluster.nodes[0].client().put("large", LARGE).durable

    assert node.client().get_or_compile("large", lambda: LARGE) == LARGE


@each_role
def test_a_node_whose_log_has_no_room_serves_its_hits_and_recovers_by_itself(cluster, on_disk):
    node, disk = on_disk
    identity = node.status()["id"]
    disk.fill()

    overflow_the_log(cluster, node)

    wait_until(lambda: "No space left" in node.log(), "the log names the cause")
    check_is_not_in_the_way(node, "disk is full|No space left")
    disk.make_room()
    check_works_again(cluster, node)
    assert node.status()["id"] == identity


def test_a_node_that_restarts_on_a_full_disk_serves_what_it_had(cluster, on_disk):
    node, disk = on_disk
    disk.fill()

    node.restart()

    check_is_not_in_the_way(node, "disk is full|No space left")
    disk.make_room()
    check_works_again(cluster, node)


@each_role
def test_a_node_whose_disk_turns_read_only_serves_its_hits(cluster, on_disk):
    node, disk = on_disk
    disk.turn_read_only()

    overflow_the_log(cluster, node)

    wait_until(lambda: "Read-only file system" in node.log(), "the log names the cause")
    check_is_not_in_the_way(node, "Read-only file system")
    status = node.status()
    assert status["cluster"] and "Read-only file system" in status["problem"]


def test_a_node_does_not_start_on_a_read_only_disk_and_says_why(on_disk):
    node, disk = on_disk
    node.stop()
    disk.turn_read_only()

    message = cli(*node.arguments, expect=3, timeout=20).stderr

    assert "Read-only file system" in message and "damaged" not in message


def test_a_disk_that_is_smaller_than_the_capacity_evicts_instead_of_filling_up(on_disk):
    node, _ = on_disk
    cache = node.client()
    cache.pin("held")

    for key in map(str, range(20)):
        value = program(key, 4 * MIB)
        assert cache.put(key, value).created and cache.get(key) == value

    assert cache.get("0") is None and cache.get("held") == HELD


def test_writers_at_once_lose_no_put_on_a_disk_that_is_full_of_evictable_programs(cluster):
    Disk(cluster, node := cluster.define(), 64 * MIB)
    cache = node.start().client()
    for key in map(str, range(16)):
        cache.put(f"old/{key}", program(f"old/{key}", 4 * MIB))

    def put(key):
        return cache.put(key, program(key, 4 * MIB)).created

    assert all(in_parallel(put, map(str, range(64)), 8))


def test_small_programs_do_not_use_up_the_inodes(cluster):
    Disk(cluster, node := cluster.define(), 64 * MIB, inodes=1024)
    cache = node.start().client()

    assert all(in_parallel(lambda it: cache.put(it, it.encode()).created, map(str, range(3000)), 8))

    assert cache.put("last", b"last").created and cache.get("last") == b"last"
    assert "log has failed" not in node.log()


@pytest.mark.parametrize("floor", ["16MiB", "60%"])
def test_a_node_leaves_the_host_its_share_of_the_disk_whoever_fills_it(cluster, floor):
    node = cluster.define("--keep-free", floor)
    disk = Disk(cluster, node)
    cache, volume = node.start().client(), shutil.disk_usage(node.data_dir)
    least = 16 * MIB if floor == "16MiB" else volume.total * 0.6

    def is_kept_free():
        # The log may grow a little after each eviction.
        return shutil.disk_usage(node.data_dir).free > least - MIB / 2

    for key in map(str, range(30)):
        cache.put(key, program(key, MIB))
        assert is_kept_free()
    assert cache.get("29") and not cache.get("0")

    disk.fill(leaving=int(least) - 3 * MIB)

    wait_until(is_kept_free, "it has evicted for the host")
    assert cache.get("29")
