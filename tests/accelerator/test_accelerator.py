"""The script of `make accelerator` passes on a working cache, and fails on each kind of fault."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from accelerator import accelerator
from accelerator.accelerator import Run, problems

PLAIN = Run("", loaded=0, compiled=1, losses=[2.0, 1.0], peak_bytes=[1000, 1000], first_step_at=0)
GOOD = {"cold": PLAIN, "warm": replace(PLAIN, loaded=1, compiled=0), "plain": PLAIN}

# Spoils the training of any process that uses the second node, as a wrong executable would.
OTHER_WEIGHTS_WHEN_WARM = """
import os

if "second" in os.environ.get("TPUCACHE_ADDR", ""):
    import numpy.random

    seeded = numpy.random.default_rng
    numpy.random.default_rng = lambda seed: seeded(seed + 1)
"""


@pytest.fixture
def start(cluster):
    """Starts a copy of the script, far from any other file of the project."""
    script = Path(shutil.copy(accelerator.__file__, cluster.directory))
    return lambda **env: cluster.worker(None, script, env={"JAX_PLATFORMS": "cpu", **env})


def test_it_passes_on_two_devices_and_leaves_the_users_own_caches_alone(start, node, tmp_path):
    script = start(
        JAX_NUM_CPU_DEVICES=2, JAX_COMPILATION_CACHE_DIR=tmp_path / "theirs", **node.client_env
    )

    said = "\n".join(script.finish(timeout=240))

    assert "Passed on 2 x cpu" in said
    assert "Peak memory was not compared" in said
    assert node.keys() == list(tmp_path.iterdir()) == []


def test_it_fails_if_the_warm_run_compiles(start):
    script = start(JAX_ENABLE_COMPILATION_CACHE="false")

    assert script.wait(240) == 1
    assert "the warm run compiled 1 and loaded 0" in script.log()


def test_it_fails_if_the_warm_run_computes_something_else(start, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(OTHER_WEIGHTS_WHEN_WARM)

    script = start(PYTHONPATH=tmp_path)

    assert script.wait(240) == 1
    assert script.log().count("FAILED") == script.log().count("the warm run's losses are") == 1


@pytest.mark.parametrize(
    ("run", "change", "complaint"),
    [
        ("warm", {"compiled": 1}, "compiled 1 and loaded 1"),
        ("warm", {"loaded": 0}, "compiled 0 and loaded 0"),
        ("cold", {"loaded": 1}, "proves nothing"),
        ("plain", {"compiled": 0}, "proves nothing"),
        ("cold", {"losses": [2.0, math.nextafter(1.0, 2.0)]}, "cold run's losses"),
        ("plain", {"losses": [2.0, math.nan]}, "learns nothing"),
        ("cold", {"peak_bytes": [1000, 1011]}, "1011 bytes of device 1"),
        ("warm", {"peak_bytes": [2000, 1000]}, "2000 bytes of device 0"),
    ],
)
def test_the_least_fault_is_named(run, change, complaint):
    assert list(problems(**GOOD)) == []
    assert complaint in next(problems(**GOOD | {run: replace(GOOD[run], **change)}))


def test_xla_knows_the_options_that_a_gpu_gets(cluster):
    program = f"""
        import jax
        print(jax.jit(lambda x: x + 1, compiler_options={accelerator.REPEATABLE_ON_GPU})(1))
    """

    assert cluster.worker(None, program, env={"JAX_PLATFORMS": "cpu"}).finish() == ["2"]
