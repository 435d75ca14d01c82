"""A cache directory that the user has set, beside tpucache."""

import json
import os
import struct
import zlib

import filelock
import pytest

import tpucache
from jax_plugin.processes import (
    COMPILED,
    DEFAULTS,
    DIRECTORY,
    HIT,
    PATIENCE,
    THRESHOLD,
    compiles,
    warnings_of,
)

SUMS_A_TABLE = """
    import numpy as np
    table = np.arange(256, dtype="float32").reshape(16, 16)
    probe.say(jax.jit(lambda x: (x @ table).sum())(np.ones((1, 16), "float32")))
"""


def test_a_hit_in_the_directory_serves_that_job_alone(jax, node, tmp_path):
    right = jax.run(None, SUMS_A_TABLE, **{DIRECTORY: tmp_path})
    (file,) = tmp_path.iterdir()
    row, rotten = (struct.pack("3f", 200, middle, 202) for middle in (201, 0))
    file.write_bytes(zlib.compress(zlib.decompress(file.read_bytes()).replace(row, rotten)))

    assert jax.run(node, SUMS_A_TABLE, **{DIRECTORY: tmp_path}) == ["32439.0"]

    assert jax.run(node, SUMS_A_TABLE) == right == ["compiling jit__lambda", "32640.0"]


def test_the_directory_gets_no_small_program_that_jax_would_not_write(jax, node, tmp_path):
    for _ in ("cold", "warm"):
        jax.run(node, "probe.run_small(3)", **DEFAULTS, **{DIRECTORY: tmp_path})

    assert list(tmp_path.iterdir()) == []
    assert len(node.keys()) == 1


def test_a_file_that_hangs_holds_up_its_job_once_and_no_other(jax, node, tmp_path):
    program = "for number in range(3): probe.run(number)"
    jax.run(None, program, **{DIRECTORY: tmp_path})
    for file in list(tmp_path.iterdir()):
        file.unlink()
        os.mkfifo(file)
    other = jax.start(node, "probe.tell_waits(); input(); probe.run()")
    hanging = jax.start(node, f"probe.say('ready')\n{program}", **{DIRECTORY: tmp_path})
    assert hanging.read_line(PATIENCE) == "ready"

    # This returns once the job has opened the file, and never gives it a byte.
    with next(tmp_path.glob("jit_f0*")).open("wb"):
        other.write_line()
        assert other.finish() == COMPILED
        assert hanging.finish(timeout=25)[-1] == "10"

    (warning,) = warnings_of(hanging)
    assert "cache directory" in warning


def test_a_write_that_hangs_does_not_keep_the_process_from_ending(jax, node, tmp_path):
    program = """
        import pathlib, threading
        pathlib.Path.write_bytes = lambda *_: threading.Event().wait()
        for number in range(3): probe.run(number)
    """
    worker = jax.start(node, program, **{DIRECTORY: tmp_path})

    assert worker.finish(PATIENCE)[-1] == "10"
    assert len(warnings_of(worker)) == 1
    assert len(node.keys()) == 3


def test_a_lock_that_another_holds_is_waited_for_once(jax, node, tmp_path):
    program = "for number in range(20): probe.run(number)"
    jax.run(node, program)
    bounded = {DIRECTORY: tmp_path, "JAX_COMPILATION_CACHE_MAX_SIZE": 10**9}

    with filelock.FileLock(tmp_path / ".lockfile"):
        worker = jax.start(node, program, **bounded)
        assert compiles(worker.finish(timeout=60)) == []

    assert len(warnings_of(worker)) == 1


def test_the_path_is_no_part_of_the_key_with_all_of_xlas_caches(jax, node, tmp_path):
    first, second = (
        {DIRECTORY: tmp_path / name, "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "all"}
        for name in ("first", "second")
    )
    assert jax.run(node, **first) == COMPILED
    assert jax.run(node, **second) == HIT


def test_a_compile_and_a_hit_both_leave_a_file_for_plain_jax(jax, node, tmp_path):
    compiled_into, hit_into = ({DIRECTORY: tmp_path / name} for name in ("first", "second"))
    assert jax.run(node, **compiled_into) == COMPILED
    assert jax.run(node, **hit_into) == HIT  # The directory's path is no part of the key.

    assert jax.run(None, **compiled_into) == HIT
    assert jax.run(None, **hit_into) == HIT


def test_a_program_may_set_the_directory_and_reset_the_cache_as_it_goes(jax, node, tmp_path):
    program = f"""
        from jax.experimental.compilation_cache import compilation_cache
        probe.run(0)
        compilation_cache.set_cache_dir("{tmp_path}")
        probe.run(1)
        compilation_cache.reset_cache()
        compilation_cache.set_cache_dir(None)
        probe.run(2)
    """
    assert compiles(jax.run(node, program)) == ["jit_f0", "jit_f1", "jit_f2"]

    assert [file.name.split("-")[0] for file in tmp_path.iterdir()] == ["jit_f1"]
    assert jax.run(node, "for number in range(3): probe.run(number)") == ["8", "9", "10"]


def test_every_rank_hits_the_file_that_the_first_rank_of_a_plain_job_left(jax, node, tmp_path):
    program = "probe.join_job(); probe.lower(0, probe.across(jax.devices())).compile()"
    assert len(compiles(*jax.run_job([None, None], program, **{DIRECTORY: tmp_path}))) == 2

    assert compiles(*jax.run_job([node, node], program, **{DIRECTORY: tmp_path})) == []


def test_an_entry_under_the_name_of_a_directorys_file_hits(jax, node, tmp_path):
    assert jax.run(None, **{DIRECTORY: tmp_path}) == COMPILED
    (file,) = tmp_path.iterdir()
    executable = zlib.decompress(file.read_bytes())[4:]
    tpucache.Client(node.addr).put(file.name.removesuffix("-cache"), executable)
    file.unlink()

    assert jax.run(node, **{DIRECTORY: tmp_path}) == HIT


@pytest.mark.parametrize("threshold", [0, 1000], ids=["worth a lease", "trivial"])
def test_an_imported_entry_hits_once_the_directory_is_no_longer_set(jax, node, tmp_path, threshold):
    program = "jax.jit(lambda x: x + 1)(probe.X)"
    jax.run(None, program, **{DIRECTORY: tmp_path})
    (file,) = tmp_path.iterdir()
    executable = zlib.decompress(file.read_bytes())[4:]
    notes = {"jax_directories": json.dumps(["/elsewhere", str(tmp_path)])}
    node.client().put(file.name.removesuffix("-cache"), executable, notes=notes)
    node.client().put(f"jit__lambda-{'0' * 64}", b"", notes={"jax_directories": "no JSON"})

    assert jax.run(node, program, **{THRESHOLD: threshold}) == []


def test_an_entry_notes_the_name_that_it_has_in_the_jobs_directory(jax, node, tmp_path):
    jax.run(node, **{DIRECTORY: tmp_path})

    (file,), (key,) = tmp_path.iterdir(), node.keys()
    notes = node.client().find(key).notes
    assert f"{notes.get('jax_directory_key', key)}-cache" == file.name


@pytest.mark.alone
def test_an_entry_and_its_notes_hold_all_that_is_in_the_directorys_file(jax, node, tmp_path):
    holder = jax.start_compiling(node, **{DIRECTORY: tmp_path})
    waiter = jax.start_waiting(node)  # This keeps the compile going for a while.
    holder.write_line()
    assert holder.finish() == waiter.finish() == HIT

    (file,), (key,) = tmp_path.iterdir(), node.keys()
    found = tpucache.Client(node.addr).find(key)
    content = zlib.decompress(file.read_bytes())
    assert found.notes["compression"] == "zlib"
    assert float(found.notes["compile_seconds"]) > 0.1
    assert float(found.notes["compile_seconds"]) == pytest.approx(
        int.from_bytes(content[:4]) + 0.5, abs=0.5
    )
    assert found.read() == content[4:]


def test_a_damaged_file_is_a_miss_unless_jax_is_told_to_raise(jax, node, tmp_path):
    jax.run(None, **{DIRECTORY: tmp_path})
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:100])

    strict = jax.start(node, JAX_RAISE_PERSISTENT_CACHE_ERRORS=1, **{DIRECTORY: tmp_path})
    assert strict.wait(60) == 1
    assert "zlib.error" in strict.log()

    lenient = jax.start(node, **{DIRECTORY: tmp_path})
    assert lenient.finish() == COMPILED
    (warning,) = warnings_of(lenient)
    assert "cache directory" in warning
