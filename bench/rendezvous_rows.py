"""Workers that coordinate: a lease beside etcd, a barrier beside JAX's, and shared compiles."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

import tpucache
from harness import Cluster, Worker, free_address, wait_until

from .cpu_entry import cpu_entry
from .peers import Etcd
from .row import Benchmark, Peer, Row, TimesFaster, WithinTimes
from .timing import in_turns, interleaved, medians, seconds_of
from .workers import WORKERS, ask_all
from .writes import Write, etcd_put, fresh_numbers

RANKS = 16
ROUNDS = 100
COMPILES = 16


def lease(scratch: Path) -> Iterator[Row]:
    """`get_or_compile` of a new key on three nodes, whose compile returns a new number and 6 KB of
    a CPU executable. etcd has three members on the same disk, and gets two puts of 32 bytes through
    grpcio. Both sync. The first figure is the median call, over 15 turns of 50. The second is the
    mean of those turns, with the wait until every blob has its second copy, which the call itself
    leaves behind.
    """
    executable, numbers = cpu_entry().executable[:6000], fresh_numbers()

    def miss_and_commit(cache: tpucache.Client) -> None:
        number = next(numbers)
        cache.get_or_compile(f"{number}", lambda: number.to_bytes(8) + executable)

    def two_puts(put: Write) -> None:
        put(next(numbers))
        put(next(numbers))

    def turn(call: Callable[[], None], finish: Callable[[], object]) -> tuple[float, float]:
        calls = [seconds_of(call) for _ in range(50)]
        return statistics.median(calls), (sum(calls) + seconds_of(finish)) / len(calls)

    def all_are_copied() -> None:
        def copies() -> int:
            return sum(len(node.blob_files()) for node in cluster.nodes)

        wanted = 2 * 50 * next(turns)
        wait_until(lambda: copies() == wanted, "every blob has two copies", poll=0.01)

    with Cluster() as cluster:
        cluster.start(3)
        etcd, turns = Etcd(cluster), itertools.count(1)
        places = zip(("the leader", "a follower"), cluster.voters(), etcd.members(), strict=False)
        for place, node, member in places:
            ours, theirs = map(
                medians,
                in_turns(
                    partial(turn, partial(miss_and_commit, node.client()), all_are_copied),
                    partial(turn, partial(two_puts, etcd_put(member)), lambda: None),
                    turns=15,
                ),
            )
            call, mean = (Peer(f"two puts to {etcd.name}", figure) for figure in theirs)
            what = f"a miss, its lease and its commit, at {place}"
            yield Row(what, ours[0], "seconds", call, TimesFaster(1), TimesFaster(2))
            yield Row("the same, with the second copies", ours[1], "seconds", mean)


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
    what = "barrier, 16 ranks, three nodes"
    yield Row(what, ours, "seconds", peer, WithinTimes(1.5), WithinTimes(1))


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


BENCHMARKS: dict[str, Benchmark] = {
    "lease": lease,
    "barrier": barrier,
    "shared-compiles": shared_compiles,
}
