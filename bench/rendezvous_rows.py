"""A barrier beside JAX's coordination service, and shared compiles beside the ideal."""

import itertools
import time
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from harness import Cluster, Worker, free_address

from .row import Benchmark, Peer, Row, WithinTimes
from .timing import interleaved
from .workers import WORKERS, ask_all

RANKS = 16
ROUNDS = 100
COMPILES = 16


def barrier(scratch: Path) -> Iterator[Row]:
    """16 processes, spread over three nodes, pass 100 barriers in a row. The same processes then do
    so with `wait_at_barrier` of JAX's coordination service, one server that writes nothing to disk.
    The median of 11 turns.
    """

    def seconds_per_barrier(kind: str) -> float:
        return max(map(float, ask_all(members, f"{kind} {ROUNDS}"))) / ROUNDS

    with Cluster() as cluster:
        nodes, coordinator = itertools.cycle(cluster.start(3)), free_address()
        members = [
            cluster.worker(next(nodes), WORKERS / "barrier.py", rank, RANKS, coordinator)
            for rank in range(RANKS)
        ]
        ours, theirs = interleaved(
            lambda: seconds_per_barrier("tpucache"), lambda: seconds_per_barrier("jax"), turns=11
        )
    peer = Peer(f"JAX {version('jaxlib')} `wait_at_barrier`", theirs)
    yield Row("a barrier of 16 ranks on three nodes", ours, "seconds", peer, WithinTimes(1.5))


def shared_compiles(scratch: Path) -> Iterator[Row]:
    """Four processes on three nodes call `get_or_compile_all` with the same 16 new keys, until each
    has all the values. A compile is a sleep of 0.5 s that gives 1 MB, so that the machine's cores
    are no limit. The ideal is a quarter of the time that one process takes for all 16 with no
    cache. The median of 3 turns.
    """
    numbers = itertools.count()

    def seconds(workers: Sequence[Worker], how: str) -> float:
        start = time.perf_counter()
        compiles = sum(map(int, ask_all(workers, f"{how} {next(numbers)} {COMPILES}")))
        assert compiles >= COMPILES
        return time.perf_counter() - start

    with Cluster() as cluster:
        nodes = cluster.start(3)
        workers = [cluster.worker(node, WORKERS / "compiler.py") for node in [*nodes, nodes[0]]]
        ask_all(workers, "shared warm-up 1")
        ours, alone = interleaved(
            lambda: seconds(workers, "shared"), lambda: seconds(workers[:1], "alone"), turns=3
        )
    peer = Peer("the ideal", alone / len(workers))
    yield Row("four workers, 16 equal compiles", ours, "seconds", peer, WithinTimes(1.3))


BENCHMARKS: dict[str, Benchmark] = {"barrier": barrier, "shared-compiles": shared_compiles}
