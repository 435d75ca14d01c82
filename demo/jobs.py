"""Starts the workload's programs, and reads what the plugin says of their compiles."""

import re

from harness import REPOSITORY, Cluster, Node, Worker
from harness.process import Argument

PATIENCE = 300


def start(cluster: Cluster, node: Node | None, script: str, *arguments: Argument) -> Worker:
    """With no node it is plain JAX."""
    env: dict[str, Argument] = {
        "JAX_PLATFORMS": "cpu",
        "TPUCACHE_VERBOSE": 1,
        # On a fast machine these small models compile within JAX's default of a second.
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0.1,
    }
    return cluster.worker(node, REPOSITORY / "workload" / script, *arguments, env=env)


def outcomes(worker: Worker, program: str) -> list[str]:
    """For each program of that name: "hit", "waited" or "compiled"."""
    return re.findall(rf"^tpucache: {program}: (hit|waited|compiled),", worker.log(), re.MULTILINE)
