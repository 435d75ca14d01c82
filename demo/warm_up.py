"""The second scene: servers that share out the programs of their warm-up."""

import os
from collections import Counter
from collections.abc import Sequence

from harness import Cluster, Node, Worker

from . import jobs, screen

BUCKETS = 6


def play(cluster: Cluster, nodes: Sequence[Node]) -> None:
    cores = sorted(os.sched_getaffinity(0))[: len(nodes)]
    hosts = nodes[: len(cores)]
    screen.heading(f"2. A shared warm-up: {len(hosts)} servers, the same {BUCKETS} shape buckets")
    screen.note("Each is pinned to a core of its own, as if it had a host of its own.")

    screen.heading("   Plain JAX")
    plain = _warm_up(cluster, [None] * len(hosts), cores, "in_order")
    for node, (_, seconds) in zip(hosts, plain, strict=True):
        print(
            f"   {node.name}  ready after {seconds:4.1f} s   {BUCKETS} {screen.outcome('compiled')}"
        )

    screen.heading("   tpucache.jax.compile_all")
    shared = _warm_up(cluster, hosts, cores, "compile_all")
    for node, (worker, seconds) in zip(hosts, shared, strict=True):
        counts = sorted(Counter(jobs.outcomes(worker, "jit_loss")).items())
        split = ", ".join(f"{count} {screen.outcome(outcome)}" for outcome, count in counts)
        print(f"   {node.name}  ready after {seconds:4.1f} s   {split}")

    ratio = max(seconds for _, seconds in plain) / max(seconds for _, seconds in shared)
    print(f"\n   Plain JAX took {ratio:.1f}x as long.")


def _warm_up(
    cluster: Cluster, nodes: Sequence[Node | None], cores: Sequence[int], pattern: str
) -> list[tuple[Worker, float]]:
    workers = [
        jobs.start(cluster, node, "warm_up.py", "micro", BUCKETS, pattern, "--core", core)
        for node, core in zip(nodes, cores, strict=True)
    ]
    for worker in workers:
        worker.read_line(jobs.PATIENCE)  # It has lowered its programs.
    for worker in workers:
        worker.write_line()
    return [(worker, float(worker.finish(jobs.PATIENCE)[-1])) for worker in workers]
