"""The manual's rolling upgrade from the last release, and the way back, under working jobs."""

import re

import pytest

import outside
from harness import BINARY, program, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

# Compiles, fingerprints and meets until it is told to stop, and says which calls failed.
WORKER = """
import itertools, select, sys, warnings
import tpucache

warnings.simplefilter("error")
cache = tpucache.Client()
print(tpucache.__file__)
for number in itertools.count():
    if select.select([sys.stdin], [], [], 0.05)[0]:
        break
    key = f"{sys.argv[1]}-{number}"
    value = key.encode() * 1000
    assert cache.get_or_compile(key, lambda: value) == value == cache.get(key)
    cache.barrier(key, rank=0, size=1)
    print(key)
"""


@pytest.fixture(scope="module")
def release():
    return outside.release()


@pytest.fixture
def nodes(cluster, release):
    """Three voters and a mirror of the release, with a bucket."""
    (cluster.directory / "bucket").mkdir()
    flags = ("--object-store", (cluster.directory / "bucket").as_uri())
    nodes = [cluster.define(*flags) for _ in range(4)]
    for node in nodes:
        node.binary = release / "bin/tpucache"
        node.start()
    cluster.settle()
    return nodes


def roll(cluster, nodes, binary, workers=()):
    for node in nodes:
        assert node.stop() == 0
        node.binary = binary
        node.start()
        cluster.settle()
        for other in cluster.running:
            key = f"{binary.parent.name}-{node.name}-{other.name}"
            other.client().put(key, program(key, 200_000))
            assert node.client().get(key) == program(key, 200_000)
        assert all(worker.running for worker in workers), [it.log() for it in workers]


def on_trial(node):
    return node.status()["commits_upgrade_in_ms"] is not None


@pytest.mark.parametrize("leader_first", [True, False])
def test_nodes_go_forward_and_back_one_at_a_time_under_released_workers(
    cluster, nodes, release, leader_first
):
    leader = cluster.leader()
    order = sorted(nodes, key=lambda node: (node is leader) != leader_first)
    before = [(node.status()["id"], node.status()["epoch"]) for node in nodes]
    workers = []
    for name, addresses in {"a": nodes, "b": nodes[::-1]}.items():
        env = {
            "PYTHONPATH": release / "python",
            "TPUCACHE_ADDR": ",".join(node.addr for node in addresses),
        }
        workers.append(cluster.worker(None, WORKER, name, env=env))
        assert workers[-1].read_line().startswith(str(release))

    roll(cluster, order, BINARY, workers)
    wait_until(lambda: all(map(on_trial, nodes)), "the trial has begun")
    assert {node.status()["protocol"] for node in nodes} == {2}
    roll(cluster, order, release / "bin/tpucache", workers)

    for worker in workers:
        worker.write_line()
    keys = [key for worker in workers for key in worker.finish()]
    assert len(keys) > 20
    assert all(nodes[0].client().get(key) == key.encode() * 1000 for key in keys)
    assert [(node.status()["id"], node.status()["epoch"]) for node in nodes] == before
    assert not [line for node in nodes for line in re.findall(".*damaged.*", node.log())]
    cluster.check_whole()


def test_a_commit_waits_for_every_node_and_then_the_release_is_refused(cluster, nodes, release):
    *upgraded, last = nodes
    roll(cluster, upgraded, BINARY)
    assert not on_trial(upgraded[0])
    refusal = upgraded[0].cli("commit-upgrade", expect=3).stderr
    assert f'"{last.name}" still speaks protocol 2' in refusal

    roll(cluster, [last], BINARY)
    assert last.cli("commit-upgrade", "--json").json() == {"protocol": 3}
    format_file = last.data_dir / "format"
    wait_until(lambda: format_file.read_text() == "tpucache 2\n", "the format is raised")
    identity = last.status()["id"]
    last.stop()
    last.binary = release / "bin/tpucache"
    with pytest.raises(RuntimeError, match="it has format 2, which is newer"):
        last.start()

    last.binary = BINARY
    assert last.start().status()["id"] == identity
    cluster.check_whole()
