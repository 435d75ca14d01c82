"""A warm start that skips tracing, from the end of the imports to the first result."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import outside
from conformance import frameworks
from conformance.frameworks import Job
from harness import Cluster, Node
from harness.process import Variables

from .first_step_rows import NO_THRESHOLD
from .row import Benchmark, Peer, Row, TimesFaster, WithinTimes
from .timing import in_turns, medians

DIRECTORY = "JAX's warm directory"
WORKS = {
    "gpt": ("the GPT step", 2.5, 4),
    "linen": ("a Flax linen step of 24 layers, with its `eval_shape`", 1.8, 3),
    "buckets": ("ten serving buckets", 1.6, 3),
}


def skip_tracing(scratch: Path) -> Iterator[Row]:
    """`tests/workload/first_result.py` on Python 3.13 and JAX 0.12.1, with the threshold at 0 on
    both sides. Its GPT has the six layers of the small one, but is 32 wide, so that the step itself
    takes no time. JAX's directory is on the node's disk, with zstd. A run that records has a new
    code version and finds its programs in the cache. A steady step is the median of the next 100 in
    such a run. The median of 5 turns.
    """
    python, script = frameworks.nnx().python, outside.WORKLOAD / "first_result.py"
    for work, (what, must, goal) in WORKS.items():
        job = Job(python, lambda _, __, work=work: (script, work))
        skipping, recording, tracing, loading_late, plain = _starts(job, scratch / work)
        peer = Peer(DIRECTORY, plain[0])
        yield Row(what, skipping[0], "seconds", peer, TimesFaster(must), TimesFaster(goal))
        yield Row("the same, without a code version", tracing[0], "seconds", peer)
        yield Row("the same, and with `TPUCACHE_LOAD_AHEAD=0`", loading_late[0], "seconds", peer)
        yield Row("a run that records", recording[0], "seconds", peer, WithinTimes(1.1))
        peer = Peer("plain JAX", plain[1])
        yield Row("a steady step after that", recording[1], "seconds", peer, WithinTimes(1.02))


def _starts(job: Job, directory: Path) -> list[tuple[float, ...]]:
    """The seconds to the first result and of a steady step, for each way to start."""
    versions, results = itertools.count(), []

    def run(node: Node | None, **env: Any) -> tuple[float, float]:
        variables: Variables = {**NO_THRESHOLD, "TPUCACHE_AUDIT": 0, **env}
        report = json.loads(job.run(cluster, node, 1, variables).output.splitlines()[-1])
        results.append(report["results"])
        assert results[-1] == results[0]
        return report["seconds"], report["steady"]

    with Cluster() as cluster:
        cluster.start(3)
        follower = cluster.voters()[-1]
        starts = [
            lambda: run(follower, TPUCACHE_CODE_VERSION="known", TPUCACHE_JOB="skips"),
            lambda: run(follower, TPUCACHE_CODE_VERSION=next(versions), TPUCACHE_JOB="records"),
            lambda: run(follower, TPUCACHE_JOB="traces"),
            lambda: run(follower, TPUCACHE_JOB="traces", TPUCACHE_LOAD_AHEAD=0),
            lambda: run(None, JAX_COMPILATION_CACHE_DIR=directory),
        ]
        for start in (starts[0], *starts):
            start()
        samples = in_turns(*starts, turns=5)
        traces = follower.cli("job", "skips", "--json").json()["runs"][0]["traces"]
        assert {trace["fate"] for trace in traces} == {"skipped"}, traces
    return [medians(each) for each in samples]


BENCHMARKS: dict[str, Benchmark] = {"skip-tracing": skip_tracing}
