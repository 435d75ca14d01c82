"""Starts from a bundle, with no node, and what a bundle takes on disk and in memory."""

import functools
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import outside
from conformance import frameworks
from conformance.frameworks import LOG_COMPILES, Job
from harness import BINARY, Cluster, Node, environment
from harness.process import Argument, Variables

from .first_step_rows import DIRECTORY, NO_THRESHOLD
from .row import Benchmark, Peer, Row, Target, TimesFaster, Under, WithinTimes
from .timing import Paired, error_of_ratio, in_turns, interleaved

SIZE_TARGETS = WithinTimes(1), WithinTimes(0.67)


def bundle_start(scratch: Path) -> Iterator[Row]:
    """The Flax process of `warm-start`, with JAX's threshold at 0 on both sides, and no node. One
    earlier run filled the node that was bundled, and one the directory, which has zstd. The
    geometric mean of 8 turns.
    """
    job, env = frameworks.nnx(), {**NO_THRESHOLD, **LOG_COMPILES}

    def seconds(cache: Variables) -> float:
        run = job.run(cluster, None, 1, {**env, **cache})
        assert run.losses and not run.compiled, f"a warm start compiled {run.compiled}"
        return run.seconds

    with Cluster() as cluster:
        caches = _fill(cluster, job, scratch, env)
        times = Paired(*in_turns(*(functools.partial(seconds, it) for it in caches), turns=8))
    what, peer = "Flax starts from a bundle", Peer(DIRECTORY, geometric_mean(times.theirs))
    ours, error = geometric_mean(times.ours), error_of_ratio([times])
    yield Row(what, ours, "seconds", peer, TimesFaster(1), TimesFaster(1.2), error)
    yield _size_row("that bundle's size", scratch / "bundle.zip", *SIZE_TARGETS)


def bundle_skip(scratch: Path) -> Iterator[Row]:
    """The GPT step of `skip-tracing`, from a bundle that has its traces, and with no node. The
    median of 7 turns.
    """
    job = Job(frameworks.nnx().python, lambda *_: (outside.WORKLOAD / "first_result.py", "gpt"))
    env = {**NO_THRESHOLD, "TPUCACHE_CODE_VERSION": "known", "TPUCACHE_AUDIT": 0}

    def seconds(cache: Variables) -> float:
        output = job.run(cluster, None, 1, {**env, **cache}).output
        return float(json.loads(output.splitlines()[-1])["seconds"])

    with Cluster() as cluster:
        caches = _fill(cluster, job, scratch, env, runs=2)
        ours, theirs = interleaved(*(functools.partial(seconds, it) for it in caches), turns=7)
    what, peer = "the GPT step from a bundle, without tracing", Peer(DIRECTORY, theirs)
    yield Row(what, ours, "seconds", peer, TimesFaster(2.5), TimesFaster(4))
    yield _size_row("a bundle of that one program", scratch / "programs.zip", *SIZE_TARGETS)
    yield _size_row("the same with its trace, which the directory lacks", scratch / "bundle.zip")


def bundle_memory(scratch: Path) -> Iterator[Row]:
    """Ten programs of 1 GB of random bytes are bundled from one node, and imported into another.
    The figure is the command's peak resident set, and then the node's peak of anonymous memory,
    which leaves out the files that it maps.
    """
    bundle, block = scratch / "bundle.zip", os.urandom(10**8)
    for command, what in {"bundle": "written", "import": "imported"}.items():
        with Cluster() as cluster:
            node = cluster.add()
            for number in range(10 * (command == "bundle")):
                node.client().put(f"{number}", bytes([number]) + 10 * block)
            own, of_node = _peaks(node, command, bundle)
            assert len(node.keys()) == 10 and bundle.stat().st_size > 10**10
        yield Row(f"memory while a bundle of 10 GB is {what}", own, "bytes", must=Under(200e6))
        yield Row("the node's meanwhile", of_node, "bytes", must=Under(200e6))


def _fill(
    cluster: Cluster, job: Job, scratch: Path, env: Variables, runs: int = 1
) -> tuple[Variables, Variables]:
    """The variables of a job that has a bundle, and those of one that has JAX's directory."""
    node, directory = cluster.add(), {"JAX_COMPILATION_CACHE_DIR": scratch / "directory"}
    for _ in range(runs):
        job.run(cluster, node, 1, {**env, "TPUCACHE_JOB": "release"})
    node.cli("bundle", scratch / "bundle.zip", "--job", "release")
    node.cli("bundle", scratch / "programs.zip", "--job", "release", "--prefix", "jit_")
    node.stop()
    job.run(cluster, None, 1, {**env, **directory})
    return {"TPUCACHE_BUNDLE": scratch / "bundle.zip", "TPUCACHE_JOB": "release"}, directory


def _size_row(what: str, bundle: Path, *targets: Target) -> Row:
    files = bundle.with_name("directory").glob("*-cache")
    peer = Peer("JAX's directory", sum(file.stat().st_size for file in files))
    return Row(what, bundle.stat().st_size, "bytes", peer, *targets)


def _peaks(node: Node, *arguments: Argument) -> tuple[int, int]:
    """The most memory that a command takes, and that its node takes meanwhile."""
    words = [BINARY, *map(str, arguments)]
    command = subprocess.Popen(words, env=environment(node.client_env), stdout=subprocess.DEVNULL)
    own = of_node = 0
    while command.poll() is None:
        status = Path(f"/proc/{command.pid}/status").read_text()
        own = max([own, *(1024 * int(it) for it in re.findall(r"VmHWM:\s*(\d+)", status))])
        of_node = max(of_node, node.process.memory())
        time.sleep(0.02)
    assert command.returncode == 0
    return own, of_node


BENCHMARKS: dict[str, Benchmark] = {
    "bundle-start": bundle_start,
    "bundle-skip": bundle_skip,
    "bundle-memory": bundle_memory,
}
