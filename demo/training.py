"""The first scene: a training job that starts cold, restarts, and loses a host's disk."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from harness import Cluster, Node

from . import jobs, screen

SIZE = "tiny"


@dataclass(frozen=True)
class Run:
    """What became of one process."""

    outcomes: list[str]
    first_step_seconds: float
    losses: list[float]


def play(cluster: Cluster, nodes: Sequence[Node]) -> None:
    screen.heading("1. A GPT training step, one process on each host")
    screen.note("The script, workload/train.py, knows nothing of tpucache.")

    screen.heading("   Plain JAX")
    plain = _train(cluster, [None] * len(nodes))
    for node, run in zip(nodes, plain, strict=True):
        print(_line(node, "compiled", run))

    _scene("Cold start", cluster, nodes, plain)
    screen.note("   The hosts share this machine's cores. With cores of their own, a cold start")
    screen.note("   saves CPU but no time: the others wait for the one that compiles.")

    _scene("Restarted", cluster, nodes, plain)

    emptied = nodes[-1]
    emptied.wipe().start()
    cluster.leader()
    _scene(f"{emptied.name} was preempted and is back with an empty disk", cluster, nodes, plain)
    print(
        f"\n   Every process had the same losses: {', '.join(f'{x:.4f}' for x in plain[0].losses)}"
    )


def _scene(title: str, cluster: Cluster, nodes: Sequence[Node], plain: Sequence[Run]) -> None:
    screen.heading(f"   {title}")
    baseline = statistics.mean(run.first_step_seconds for run in plain)
    for node, run in zip(nodes, _train(cluster, nodes), strict=True):
        (outcome,) = run.outcomes
        ratio = baseline / run.first_step_seconds
        print(f"{_line(node, outcome, run)}   plain JAX {baseline:.1f} s, {ratio:.1f}x as long")
        if any(run.losses != other.losses for other in plain):
            raise RuntimeError(f"{node.name} had the losses {run.losses}, not {plain[0].losses}")


def _train(cluster: Cluster, nodes: Sequence[Node | None]) -> list[Run]:
    workers = [jobs.start(cluster, node, "train.py", SIZE) for node in nodes]
    results = [json.loads(worker.finish(jobs.PATIENCE)[-1]) for worker in workers]
    return [
        Run(jobs.outcomes(worker, "jit_train_step"), **result)
        for worker, result in zip(workers, results, strict=True)
    ]


def _line(node: Node, outcome: str, run: Run) -> str:
    first_step = f"first step after {run.first_step_seconds:4.1f} s"
    return f"   {node.name}  {screen.outcome(outcome, width=8)}  {first_step}"
