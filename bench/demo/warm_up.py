"""The second scene: servers that share out the programs of their warm-up."""

import os
import re
from collections import Counter
from collections.abc import Sequence

from conformance.frameworks import JOB_ENV, PATIENCE_SECONDS, Job
from harness import REPOSITORY, Cluster, Node, Worker
from harness.process import Variables

from . import screen

BUCKETS = 6
SCRIPT = REPOSITORY / "tests/workload/warm_up.py"
ENV: Variables = {
    **JOB_ENV,
    "TPUCACHE_VERBOSE": 1,
    # These buckets stand for slow ones, but a fast machine compiles each within JAX's second.
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0.1,
}


def play(cluster: Cluster, nodes: Sequence[Node], job: Job) -> None:
    cores = sorted(os.sched_getaffinity(0))[: len(nodes)]
    hosts = nodes[: len(cores)]
    screen.heading(f"2. A shared warm-up: {len(hosts)} servers, the same {BUCKETS} shape buckets")
    screen.note("All start cold. Each is pinned to a core, as if it had a host of its own.")

    def warm_up(title: str, caches: Sequence[Node | None], pattern: str, env: Variables) -> float:
        screen.heading(f"   {title}")
        arguments = (SCRIPT, "micro", BUCKETS, pattern, "--core")
        workers = [
            cluster.worker(cache, *arguments, core, env={**ENV, **env}, python=job.python)
            for cache, core in zip(caches, cores, strict=True)
        ]
        times = _run_together(workers)
        for host, worker, seconds in zip(hosts, workers, times, strict=True):
            print(f"   {host.name}  ready after {seconds:4.1f} s   {_outcomes(worker)}".rstrip())
        return max(times)

    without = [None] * len(hosts)
    shared = {"JAX_COMPILATION_CACHE_DIR": cluster.directory / "shared"}
    plain = warm_up("No cache", without, "in_order", {})
    directory = warm_up("JAX's own directory, shared by all", without, "in_order", shared)
    ours = warm_up("tpucache.jax.compile_all", hosts, "compile_all", {})
    print(
        f"\n   JAX's directory takes {directory / ours:.1f}x as long, no cache {plain / ours:.1f}x."
    )


def _run_together(workers: Sequence[Worker]) -> list[float]:
    for worker in workers:
        worker.read_line(PATIENCE_SECONDS)  # It has lowered its programs.
    for worker in workers:
        worker.write_line()
    return [float(worker.finish(PATIENCE_SECONDS)[-1]) for worker in workers]


def _outcomes(worker: Worker) -> str:
    """What the plugin says became of the buckets, if the worker has the plugin."""
    said = re.findall(r"^tpucache: jit_loss: (hit|waited|compiled),", worker.log(), re.MULTILINE)
    counts = sorted(Counter(said).items())
    return ", ".join(f"{count} {screen.outcome(outcome)}" for outcome, count in counts)
