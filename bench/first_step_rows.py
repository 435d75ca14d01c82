"""The time from a training script's start to its end, when it takes one step."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean

from conformance import frameworks
from conformance.frameworks import LOG_COMPILES, Job
from harness import REPOSITORY, Cluster, Node
from harness.process import Variables

from .row import Benchmark, Peer, Row, Target, TimesFaster, WithinTimes
from .timing import Paired, error_of_ratio, in_turns

TRIVIAL_PROGRAMS = 300
NO_THRESHOLD: Variables = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
DIRECTORY, NO_CACHE = "JAX's warm directory", "no cache"
COLD_TARGETS = WithinTimes(1.05), WithinTimes(1.02)


def warm_start(scratch: Path) -> Iterator[Row]:
    """`train_nnx.py`, `train_equinox.py` and `train_keras.py` of `tests/workload/` each start, take
    one step, save the model and exit, on Python 3.13. The figure is that whole process's wall time.
    Its node is a follower among three, and JAX's directory is on the same disk, with zstd. One
    earlier run filled each. The second row has the threshold at 0 on both sides. Flax 0.12.12
    cannot be imported on JAX 0.12.2. The geometric mean of 4 turns of each script; ± is the
    standard error of the ratio.
    """
    at_defaults, without_threshold = {}, {}
    for name, job in _scripts().items():
        at_defaults[name], without_threshold[name] = _warm_starts(job, scratch / name)
    what = "warm start, both sides at their defaults"
    yield from _mean_and_each(what, at_defaults, DIRECTORY, TimesFaster(1.5), TimesFaster(2.5))
    what = "warm start, with JAX's threshold at 0"
    yield from _mean_and_each(what, without_threshold, DIRECTORY, TimesFaster(1), TimesFaster(1.2))


def cold_start(scratch: Path) -> Iterator[Row]:
    """The processes of `warm-start`, each on a follower of a new, empty cluster of three. What the
    plugin stores at exit is inside the time, and the nodes share the job's cores. No node runs
    beside the process that has no cache. The geometric mean of 4 turns of each script.
    """
    each = {name: _cold_starts(job, 1, turns=4) for name, job in _scripts().items()}
    yield from _mean_and_each("cold start", each, NO_CACHE, *COLD_TARGETS)


def jax_trivial(scratch: Path) -> Iterator[Row]:
    """As `cold-start`, but the process compiles and runs 300 one-line programs
    (`tests/workload/trivial.py`). The geometric mean of 6 turns.
    """
    script = REPOSITORY / "tests/workload/trivial.py"
    job = Job(frameworks.equinox().python, lambda _, programs: (script, programs))
    what = f"cold start, {TRIVIAL_PROGRAMS} trivial programs on JAX {job.version('jax')}"
    yield _row(what, [_cold_starts(job, TRIVIAL_PROGRAMS, turns=6)], NO_CACHE, *COLD_TARGETS)


def _scripts() -> dict[str, Job]:
    jobs = {"Flax": frameworks.nnx(), "Equinox": frameworks.equinox(), "Keras": frameworks.keras()}
    return {
        f"{name} {job.version(name)} on JAX {job.version('jax')}": job for name, job in jobs.items()
    }


def _warm_starts(job: Job, directories: Path) -> tuple[Paired, Paired]:
    """The times at the defaults, and those with the threshold at 0."""

    def seconds(node: Node | None, env: Variables) -> float:
        run = job.run(cluster, node, 1, env)
        assert run.losses and run.losses == first.losses
        assert not run.compiled, f"a warm start compiled {run.compiled}"
        return run.seconds

    def directory(name: str) -> Variables:
        return {"JAX_COMPILATION_CACHE_DIR": directories / name}

    with Cluster() as cluster:
        cluster.start(3)
        follower = cluster.voters()[-1]
        caches = [
            (follower, LOG_COMPILES),
            # Only this one is meant to compile, and logging that would slow it.
            (None, directory("slow programs")),
            (follower, {**LOG_COMPILES, **NO_THRESHOLD}),
            (None, {**LOG_COMPILES, **NO_THRESHOLD, **directory("all programs")}),
        ]
        # One at a time, since sharing the cores would lift small programs over the threshold.
        first, *_ = [job.run(cluster, node, 1, env) for node, env in caches]
        assert first.compiled, "XLA's log does not show its compiles"
        times = in_turns(*(functools.partial(seconds, *cache) for cache in caches), turns=4)
    return Paired(*times[:2]), Paired(*times[2:])


def _cold_starts(job: Job, steps: int, turns: int) -> Paired:
    def with_empty_cache() -> float:
        with Cluster() as cluster:
            cluster.start(3)
            follower = cluster.voters()[-1]
            seconds = job.run(cluster, follower, steps).seconds
            assert follower.blob_files(), "the plugin stored nothing"
            return seconds

    def with_no_cache() -> float:
        with Cluster() as cluster:
            return job.run(cluster, None, steps).seconds

    return Paired(*in_turns(with_empty_cache, with_no_cache, turns=turns))


def _mean_and_each(
    what: str, scripts: Mapping[str, Paired], peer: str, must: Target, goal: Target
) -> Iterator[Row]:
    yield _row(what, list(scripts.values()), peer, must, goal)
    for name, times in scripts.items():
        yield _row(f"of those, {name}", [times], peer)


def _row(
    what: str,
    scripts: Sequence[Paired],
    peer: str,
    must: Target | None = None,
    goal: Target | None = None,
) -> Row:
    ours = geometric_mean(geometric_mean(times.ours) for times in scripts)
    theirs = geometric_mean(geometric_mean(times.theirs) for times in scripts)
    return Row(what, ours, "seconds", Peer(peer, theirs), must, goal, error_of_ratio(scripts))


BENCHMARKS: dict[str, Benchmark] = {
    "warm-start": warm_start,
    "cold-start": cold_start,
    "jax-trivial": jax_trivial,
}
