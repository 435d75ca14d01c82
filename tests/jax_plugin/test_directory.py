"""A cache directory that the user has set, beside tpucache."""

import json
import zlib

import pytest

import tpucache
from jax_plugin.processes import COMPILED, DIRECTORY, HIT, THRESHOLD, compiles, warnings_of

# CI runs the essential ones among these in `make conformance`.
pytestmark = pytest.mark.slow


def test_a_hit_in_the_directory_is_copied_in(jax, node, tmp_path):
    assert jax.run(None, **{DIRECTORY: tmp_path}) == COMPILED

    assert jax.run(node, **{DIRECTORY: tmp_path}) == HIT
    assert jax.run(node) == HIT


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

    # The first rank has no node, so the second cannot have got the program from it.
    dead = jax.cluster.define()
    assert compiles(*jax.run_job([dead, node], program, **{DIRECTORY: tmp_path})) == []


def test_an_entry_under_the_name_of_a_directorys_file_hits(jax, node, tmp_path):
    assert jax.run(None, **{DIRECTORY: tmp_path}) == COMPILED
    (file,) = tmp_path.iterdir()
    executable = zlib.decompress(file.read_bytes())[4:]
    tpucache.Client(node.addr).put(file.name.removesuffix("-cache"), executable)
    file.unlink()

    assert jax.run(node, **{DIRECTORY: tmp_path}) == HIT
    assert jax.run(node) == HIT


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
