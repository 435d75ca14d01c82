"""A machine without a TPU compiles for a slice with libtpu, and so fills the cache."""

import subprocess

import pytest

import outside
import tpucache
from conformance.jax_installs import python_with_jax
from harness import environment


def compile_for_a_slice(node, out):
    python = python_with_jax(outside.TPU_JAX.removeprefix("jax=="))
    script = outside.WORKLOAD / "tpu_executable.py"
    # The command has no network, but the node's socket is a file.
    done = subprocess.run(
        outside.with_libtpu(python, script, "micro", "v5e:2x2", out),
        env=environment(
            {
                **node.client_env,
                "TPUCACHE_VERBOSE": 1,
                "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
            }
        ),
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.libtpu
def test_an_ahead_of_time_compile_fills_the_cache_and_never_takes_its_entry_for_bad(trio, tmp_path):
    compile_for_a_slice(trio[0], tmp_path / "first")

    (key,) = trio[0].keys("jit_train_step-")
    elsewhere = tpucache.Client(trio[1].addr)
    stored = elsewhere.find(key)
    assert stored.read(verify=True) == (tmp_path / "first").read_bytes()

    said = compile_for_a_slice(trio[2], tmp_path / "second")

    assert "a client without devices cannot load" in said
    assert trio[2].keys("jit_train_step-") == [key]
    assert elsewhere.find(key).uid == stored.uid
