"""kill -9 after each step of a write: what was acknowledged is there, and the rest whole or not."""

import itertools
import shutil
from functools import partial

import pytest

from faults.crash import Crashes
from harness import blob_of, in_parallel, program, wait_until

pytestmark = pytest.mark.system

OLD, NEW, OTHER = (program(name, 200_000) for name in ["old", "new", "other"])
# The test of puts kills between the pages of the log's commits, and the others need not again.
PAGES = "pwrite.*log"


def restorer(node):
    """Kills the node, and returns a function that puts its data directory back as it is now."""
    node.kill()
    saved = shutil.copytree(node.data_dir, node.data_dir.with_suffix(".saved"))
    return lambda: shutil.copytree(saved, node.wipe().data_dir)


def wiper(node):
    return partial(shutil.rmtree, node.data_dir, ignore_errors=True)


def restart_undamaged(node):
    node.start()
    assert not (node.data_dir / "damaged").exists()
    return node.client()


def test_a_node_that_is_killed_as_it_founds_a_cluster_starts_again(cluster):
    node = cluster.define()
    crashes = Crashes(node, ignoring=PAGES)

    for _ in crashes.during(lambda: None, wiper(node)):
        cache = restart_undamaged(node)
        assert cache.put("key", NEW).created and cache.get("key") == NEW

    crashes.check_covered("rename.*format", "rename.*identity", "rename.*snapshot", "ftrunc.*log")


def test_a_node_that_is_killed_in_a_start_a_put_a_replacement_or_a_removal_loses_nothing(node):
    old_uid = node.client().put("step", OLD).uid
    crashes, acknowledged = Crashes(node), []
    states = [(OLD, None), (OLD, OTHER), (NEW, OTHER), (NEW, None)]

    def work():
        cache = node.client()
        acknowledged.append(cache.put("other", OTHER))
        acknowledged.append(cache.put("step", NEW, replaces=old_uid))
        acknowledged.append(cache.remove("other"))

    for _ in crashes.during(work, restorer(node)):
        cache = restart_undamaged(node)
        assert cache.get("missing") is None  # Unlike a hit, a miss waits for the whole log.
        assert (cache.get("step"), cache.get("other")) in states[len(acknowledged) :][:2]
        found = cache.find("step")
        assert found.read() == (OLD if found.uid == old_uid else NEW)
        wait_until(lambda: len(node.blob_files()) == len(node.keys()), "no blob is left over")
        assert node.temporary_files() == []
        acknowledged.clear()

    crashes.check_covered("pwrite.* /tmp", "rename.*blobs", "fdatasync /blobs", "fsync /blobs")
    crashes.check_covered(PAGES, "fdatasync.*log", "pwrite.*committed", "unlink.*blobs")


def test_a_node_that_is_killed_as_it_compacts_its_log_loses_nothing(node):
    # A few changes short of the 2,000 that bring on a snapshot.
    earlier, cache = [f"earlier/{number}" for number in range(1980)], node.client()
    in_parallel(lambda key: cache.put(key, b""), earlier)
    (snapshot,) = node.data_dir.glob("raft/*/snapshot")
    first_snapshot = snapshot.read_bytes()
    crashes, acknowledged = Crashes(node, after="open.*snapshot", ignoring=PAGES), []

    def work():
        cache, keys = node.client(), map(str, itertools.count())

        def put_one():
            cache.put(key := next(keys), b"")
            acknowledged.append(key)

        while snapshot.read_bytes() == first_snapshot:
            assert len(acknowledged) < 1000, "the log is never compacted"
            put_one()
        put_one()  # The log is cut by the time that this is written.

    for _ in crashes.during(work, restorer(node)):
        restart_undamaged(node)
        assert set(node.keys()) >= {*earlier, *acknowledged}
        acknowledged.clear()

    crashes.check_covered("pwrite.*snapshot", "rename.*snapshot", "fdatasync.*log")


def test_a_node_that_is_killed_as_it_joins_and_fetches_carries_on(cluster, node):
    node.client().put("step", OLD)
    joiner = cluster.define()
    crashes = Crashes(joiner, after="mkdir /raft", ignoring=PAGES)

    for _ in crashes.during(lambda: joiner.client().get("step"), wiper(joiner)):
        assert restart_undamaged(joiner).get("step") == OLD
        assert joiner.blob_files() == [blob_of(joiner, OLD)]

    crashes.check_covered("ftrunc.*log", "rename.*snapshot", "pwrite.* /tmp", "rename.*blobs")
