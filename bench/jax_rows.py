"""JAX processes with tpucache, beside JAX's shared cache directory and beside no cache."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import REPOSITORY, Cluster, Node
from harness.process import Variables

from .row import Benchmark, Peer, Row, TimesFaster
from .timing import interleaved
from .workers import ask_all

WORKLOAD = REPOSITORY / "workload"
BUCKETS = 10
TRIVIAL_PROGRAMS = 300
ON_CPU: Variables = {"JAX_PLATFORMS": "cpu"}


def jax_warm_up(scratch: Path) -> Iterator[Row]:
    """Two independent JAX processes, each pinned to a core, compile the same 10 programs
    (`workload/warm_up.py micro`) from cold, with JAX's threshold at 0. The clock runs from when
    both have lowered the programs until both have all of them compiled. With tpucache each has a
    node of its own in a cluster of three, on the same cores. The peer is the same loop or pool of
    four threads over one new `jax_compilation_cache_dir`. One turn each.
    """
    cores = sorted(os.sched_getaffinity(0))[:2]
    assert len(cores) == 2, "this benchmark needs two cores"

    def seconds(
        cluster: Cluster, nodes: Sequence[Node | None], pattern: str, env: Variables
    ) -> float:
        env = {**ON_CPU, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0, **env}
        arguments = (WORKLOAD / "warm_up.py", "micro", BUCKETS, pattern, "--core")
        pinned = zip(nodes, cores, strict=True)
        workers = [cluster.worker(node, *arguments, core, env=env) for node, core in pinned]
        assert [worker.read_line(timeout=120) for worker in workers] == ["ready"] * 2
        return max(map(float, ask_all(workers, "go")))

    def with_tpucache(pattern: str) -> float:
        with Cluster() as cluster:
            return seconds(cluster, cluster.start(3)[1:], pattern, {})

    def with_directory(pattern: str) -> Peer:
        with Cluster() as cluster:
            directory = {"JAX_COMPILATION_CACHE_DIR": scratch / pattern}
            return Peer(
                "JAX's shared directory", seconds(cluster, [None, None], pattern, directory)
            )

    loop, pool = with_directory("in_order"), with_directory("thread_pool")
    what = f"two JAX processes, {BUCKETS} programs"
    yield Row(
        f"{what}, `compile_all`", with_tpucache("compile_all"), "seconds", loop, TimesFaster(1.6)
    )
    yield Row(f"{what}, an unchanged thread pool", with_tpucache("thread_pool"), "seconds", pool)
    yield Row(f"{what}, an unchanged loop", with_tpucache("in_order"), "seconds", loop)


def jax_trivial(scratch: Path) -> Iterator[Row]:
    """Two JAX processes each compile and run the same 300 one-line programs
    (`workload/trivial.py`), all too quick to be stored, 30 at a time. With tpucache they use the
    two nodes of three that do not lead, so that every lookup crosses to the leader. The median of
    the 10 batches, times 10.
    """
    turns = 10
    batch = TRIVIAL_PROGRAMS // turns
    with Cluster() as cluster:
        cluster.start(3)
        cached, plain = (
            [cluster.worker(node, WORKLOAD / "trivial.py", env=ON_CPU) for node in nodes]
            for nodes in (cluster.voters()[1:], [None, None])
        )
        ask_all(cached + plain, "1")  # The first compile also starts XLA.
        ours, theirs = interleaved(
            lambda: max(map(float, ask_all(cached, str(batch)))),
            lambda: max(map(float, ask_all(plain, str(batch)))),
            turns=turns,
        )
    what = f"two JAX processes, {TRIVIAL_PROGRAMS} trivial programs"
    yield Row(what, ours * turns, "seconds", Peer("no cache", theirs * turns))


BENCHMARKS: dict[str, Benchmark] = {"jax-warm-up": jax_warm_up, "jax-trivial": jax_trivial}
