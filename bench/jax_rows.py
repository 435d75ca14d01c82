"""JAX processes with tpucache, beside JAX's shared cache directory."""

import functools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import REPOSITORY, Cluster, Node, in_parallel
from harness.process import Variables

from .peers import jax_with_zstd
from .row import Benchmark, Peer, Row, TimesFaster
from .timing import in_turns, medians
from .workers import ask_all

WORKLOAD = REPOSITORY / "tests/workload"
BUCKETS = 10
PHASES = ("tracing", "fetching", "loading")
ON_CPU: Variables = {"JAX_PLATFORMS": "cpu"}


def jax_warm_start(scratch: Path) -> Iterator[Row]:
    """A new process makes the small GPT step ready to run (`tests/workload/warm_start.py`), from
    its host's node or from a local directory with zstd. This is a CPU executable, since a TPU's
    loads only on a TPU. Tracing includes lowering, loading is XLA's `deserialize_executable`, and
    fetching is all else in `compile()`, the cache key included. The medians of 21 turns, and their
    sum.
    """

    def start(node: Node | None, env: Variables) -> dict[str, float]:
        worker = cluster.worker(node, WORKLOAD / "warm_start.py", "small", env=env)
        (report,) = worker.finish(timeout=600)
        return json.loads(report)

    def warm_start(node: Node | None, env: Variables) -> list[float]:
        report = start(node, env)
        assert report["hits"] == 1, "the step was compiled again"
        return [report[phase] for phase in PHASES]

    with Cluster() as cluster:
        cluster.start(3)
        directory = {**jax_with_zstd(), "JAX_COMPILATION_CACHE_DIR": scratch}
        caches = [(cluster.voters()[-1], jax_with_zstd()), (None, directory)]
        in_parallel(lambda cache: start(*cache), caches)
        starts = (functools.partial(warm_start, *cache) for cache in caches)
        ours, theirs = map(medians, in_turns(*starts, turns=21))
    peer = functools.partial(Peer, "JAX's cache directory")
    yield Row("warm start of the GPT step", sum(ours), "seconds", peer(sum(theirs)), TimesFaster(1))
    for phase, our, their in zip(PHASES, ours, theirs, strict=True):
        yield Row(f"of that, {phase}", our, "seconds", peer(their))


def jax_warm_up(scratch: Path) -> Iterator[Row]:
    """Two independent JAX processes, each pinned to a core, compile the same 10 programs
    (`tests/workload/warm_up.py micro`) from cold, with JAX's threshold at 0. The clock runs from
    when both have lowered the programs until both have all of them compiled. With tpucache each has
    a node of its own in a cluster of three, on the same cores. The peer is the same loop or pool of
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


BENCHMARKS: dict[str, Benchmark] = {
    "jax-warm-start": jax_warm_start,
    "jax-warm-up": jax_warm_up,
}
