"""What a cluster of 32 nodes costs at rest, and how soon it outlives its leader, beside etcd."""

import contextlib
import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import grpc

import tpucache
from harness import Cluster, Process, wait_until

from .peers import Etcd
from .row import Benchmark, Peer, Row, Under
from .writes import etcd_put

NODES = 32
IDLE_SECONDS = 20
DEATHS = 5


def idle(scratch: Path) -> Iterator[Row]:
    """32 nodes, each of which has put an entry, are left alone for 20 s, and so are three etcd
    members. Memory is the whole resident set, the mapped program included. CPU is user and system
    time. The worst node and the worst member are compared.
    """
    with Cluster() as cluster:
        nodes, etcd = cluster.start(NODES), Etcd(cluster)
        etcd.members()
        for node in nodes:
            node.cli("put", node.name, "-", stdin=os.urandom(100_000))
        ours, theirs = [node.process for node in nodes], list(etcd.processes.values())
        before = {process: process.cpu_seconds() for process in ours + theirs}
        time.sleep(IDLE_SECONDS)
        cores = {each: (each.cpu_seconds() - used) / IDLE_SECONDS for each, used in before.items()}
        resident = {process: process.memory("VmRSS") for process in before}

    peer = Peer(etcd.name, max(resident[member] for member in theirs))
    largest = max(resident[node] for node in ours)
    yield Row("memory of the largest of 32 idle nodes", largest, "bytes", peer, Under(40e6))
    peer = Peer(etcd.name, max(cores[member] for member in theirs))
    busiest = max(cores[node] for node in ours)
    yield Row("CPU of the busiest of them", busiest, "cores", peer, Under(0.005))
    yield Row("CPU of the median node", statistics.median(cores[node] for node in ours), "cores")


def failover(scratch: Path) -> Iterator[Row]:
    """The time from kill -9 of the leader of 32 nodes until a `put` through a mirror returns, with
    its second copy. The dead node is then started again. The worst of five deaths. etcd has three
    members and its default timeouts, and its put is given up and tried afresh every 150 ms.
    """
    numbers = itertools.count()

    def ours() -> float:
        leader = cluster.settle()
        cache = cluster.mirrors()[-1].client()
        pause = _pause(leader.process, lambda: cache.put(f"{next(numbers)}", os.urandom(100)))
        leader.start()
        return pause

    def theirs() -> float:
        leader, follower, _ = etcd.members()
        put = etcd_put(follower, timeout=0.1)
        pause = _pause(etcd.processes[leader], lambda: put(next(numbers)))
        etcd.start(leader)
        return pause

    with Cluster() as cluster:
        cluster.start(NODES)
        etcd = Etcd(cluster)
        our_pauses, their_pauses = zip(*[(ours(), theirs()) for _ in range(DEATHS)], strict=True)
    peer = Peer(etcd.name, max(their_pauses))
    yield Row("writes resume after the leader's death", max(our_pauses), "seconds", peer, Under(2))


def _pause(leader: Process, write: Callable[[], object]) -> float:
    def written() -> bool:
        with contextlib.suppress(tpucache.Unavailable, grpc.RpcError):
            write()
            return True
        return False

    wait_until(written, "a write is taken")
    start = time.perf_counter()
    leader.kill()
    wait_until(written, "writes resume")
    return time.perf_counter() - start


BENCHMARKS: dict[str, Benchmark] = {"idle": idle, "failover": failover}
