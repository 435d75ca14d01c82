"""Starts JAX processes that have `probe` imported, singly or as a jax.distributed job."""

import itertools
import json
import os
import re
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from harness import REPOSITORY, Cluster, Node, Worker, free_address

PROBE = Path(__file__).with_name("probe.py")
WORKLOAD = REPOSITORY / "tests/workload"
PATIENCE = 120

THRESHOLD = "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"
DIRECTORY = "JAX_COMPILATION_CACHE_DIR"

# What `probe.run()` says.
COMPILED = ["compiling jit_f0", "8"]
HIT = ["8"]

# Leaves JAX's threshold unset.
DEFAULTS = {THRESHOLD: None}


class Jax:
    """Unless a test sets THRESHOLD, every program is stored, so that quick ones will do."""

    def __init__(self, cluster: Cluster, python: Path | str = sys.executable) -> None:
        self.cluster = cluster
        self.python = python

    def start(
        self, node: Node | None, program: str | Path = "probe.run()", *arguments, **variables
    ) -> Worker:
        """`program` is a script, or source that may use `jax` and `probe` without importing."""
        if isinstance(program, Path):
            return self.start_bare(node, PROBE, program, *arguments, **variables)
        source = "import jax, probe\n" + textwrap.dedent(program)
        return self.start_bare(node, source, *arguments, **variables)

    def start_bare(self, node: Node | None, program: str | Path, *arguments, **variables) -> Worker:
        """The same with nothing imported beforehand."""
        # Another Python has a tpucache of its own, which this one's path must not hide.
        inherited = os.environ.get("PYTHONPATH") if self.python == sys.executable else None
        path = os.pathsep.join(map(str, filter(None, (PROBE.parent, WORKLOAD, inherited))))
        env = {"JAX_PLATFORMS": "cpu", "PYTHONPATH": path, THRESHOLD: 0, **variables}
        env = {name: value for name, value in env.items() if value is not None}
        return self.cluster.worker(node, program, *arguments, env=env, python=self.python)

    def run(
        self, node: Node | None, program: str | Path = "probe.run()", *arguments, **variables
    ) -> list[str]:
        """The lines that the process prints."""
        return self.start(node, program, *arguments, **variables).finish(PATIENCE)

    def start_job(
        self, nodes: Sequence[Node | None], program: str | Path, *arguments, **variables
    ) -> list[Worker]:
        """One rank on each of `nodes`."""
        job = ("--coordinator", free_address(), "--ranks", len(nodes))
        return [
            self.start(node, program, *arguments, *job, "--rank", rank, **variables)
            for rank, node in enumerate(nodes)
        ]

    def run_job(
        self, nodes: Sequence[Node | None], program: str | Path, *arguments, **variables
    ) -> list[list[str]]:
        return finish_all(self.start_job(nodes, program, *arguments, **variables))

    def start_compiling(self, node: Node, **variables) -> Worker:
        """A process that holds jit_f0's lease, in mid-compile until it is sent a line."""
        holder = self.start(node, "probe.hold_compiles(); probe.run()", **variables)
        assert holder.read_line(PATIENCE) == "compiling jit_f0"
        return holder

    def start_waiting(self, node: Node, **variables) -> Worker:
        """A process that waits for whoever holds jit_f0's lease."""
        waiter = self.start(node, "probe.tell_waits(); probe.run()", **variables)
        assert waiter.read_line(PATIENCE) == "waiting"
        return waiter


def finish_all(workers: Sequence[Worker]) -> list[list[str]]:
    """The lines of each, without Gloo's greeting."""
    outputs = [worker.finish(PATIENCE) for worker in workers]
    return [[line for line in lines if line and "Gloo" not in line] for lines in outputs]


def compiles(*outputs: Sequence[str]) -> list[str]:
    """The name of every program that these processes compiled, once for each time, sorted."""
    lines = itertools.chain(*outputs)
    return sorted(line.split()[1] for line in lines if line.startswith("compiling "))


def losses(output: Sequence[str]) -> list[float]:
    return json.loads(output[-1])["losses"]


def said_by_plugin(worker: Worker) -> list[str]:
    """The plugin's lines on stderr."""
    lines = worker.log().splitlines()
    return [line.removeprefix("tpucache: ") for line in lines if line.startswith("tpucache: ")]


def warnings_of(worker: Worker) -> list[str]:
    """The same without the lines on slow programs, which a busy machine can bring about."""
    return [line for line in said_by_plugin(worker) if not re.match(r"\S+: \w+, [\d.]+ s", line)]
