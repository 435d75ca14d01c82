"""Unchanged JAX starts from a bundle, with or without a node."""

import os
import sys

import pytest

import outside
from jax_plugin.processes import (
    COMPILED,
    DEFAULTS,
    HIT,
    PATIENCE,
    PROBE,
    THRESHOLD,
    compiles,
    finish_all,
    warnings_of,
)
from tracing.runs import VERSION


@pytest.fixture
def baked(jax, node, bundle):
    """The variables that point a job at a bundle with jit_f0."""
    assert jax.run(node, TPUCACHE_JOB="train") == COMPILED
    node.cli("bundle", bundle, "--job", "train")
    return {"TPUCACHE_BUNDLE": bundle, "TPUCACHE_JOB": "train"}


def test_processes_read_it_at_once_with_no_node_and_write_nothing(jax, baked, tmp_path):
    workers = [jax.start(None, **baked, HOME=tmp_path, TMPDIR=tmp_path) for _ in range(3)]

    assert finish_all(workers) == [HIT] * 3
    assert not any(map(warnings_of, workers)) and not list(tmp_path.iterdir())


@pytest.mark.system
def test_another_user_reads_it_on_a_read_only_file_system(cluster, baked):
    sandbox = (outside.conda("bubblewrap", "bubblewrap") / "bin/bwrap", "--ro-bind", "/", "/")
    as_nobody = ("--dev", "/dev", "--unshare-all", "--uid", "65534", "--cap-drop", "ALL")
    env = {"JAX_PLATFORMS": "cpu", "PYTHONPATH": PROBE.parent, THRESHOLD: 0, **baked}

    command = (*sandbox, *as_nobody, sys.executable, "-c", "import probe; probe.run()")
    job = cluster.spawn("job", *command, env=env)

    assert job.wait(PATIENCE) == 0 and job.log().splitlines() == HIT
    assert baked["TPUCACHE_BUNDLE"].stat().st_mode & 0o004


def test_it_is_asked_before_the_node_which_has_the_rest(jax, cluster, baked):
    other = cluster.add(join=[])

    assert compiles(jax.run(other, "probe.run(0); probe.run(1)", **baked)) == ["jit_f1"]
    assert jax.run(other, "probe.run(0); probe.run(1)", **baked) == ["8", "9"]


def test_small_programs_come_from_it_too(jax, node, bundle):
    jax.run(node, "probe.run_small(5)", **DEFAULTS, TPUCACHE_JOB="small")
    node.cli("bundle", bundle, "--job", "small")

    assert jax.run(None, "probe.run_small(5)", **DEFAULTS, TPUCACHE_BUNDLE=bundle) == ["15"]


def test_remembered_traces_come_from_it(jax, node, bundle):
    source = "print(int(jax.jit(lambda x: print('traced') or x * 2)(1)))"
    env = {**VERSION, "TPUCACHE_JOB": "train"}
    assert all("traced" in jax.run(node, source, **env) for _ in range(2))
    node.cli("bundle", bundle, "--job", "train")

    assert jax.run(None, source, **env, TPUCACHE_BUNDLE=bundle) == ["2"]


def test_a_miss_is_explained_against_it(jax, baked):
    wider = "probe.lower(0, probe.np.ones((3, 3), 'f4')).compile()"

    worker = jax.start(None, wider, **baked, TPUCACHE_VERBOSE=1)

    assert compiles(worker.finish(PATIENCE)) == ["jit_f0"]
    assert "argument x was f32[2,2], is now f32[3,3]" in worker.log()


@pytest.mark.parametrize("damage", ["a bit", "cut short", "missing", "a pipe"])
def test_damage_costs_a_compile_and_one_warning(jax, baked, bundle, damage):
    content = bytearray(bundle.read_bytes())
    content[400] ^= 1
    bundle.unlink()
    if damage == "a pipe":
        os.mkfifo(bundle)
    elif damage != "missing":
        bundle.write_bytes(content if damage == "a bit" else content[:-30])

    worker = jax.start(None, **baked)

    assert worker.finish(PATIENCE) == COMPILED
    (warning,) = warnings_of(worker)
    assert bundle.name in warning
