"""A JAX that the plugin does not fit: limited use of the cache, or none."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from harness import wait_until
from jax_plugin.processes import COMPILED, DIRECTORY, HIT, PROBE, compiles, said_by_plugin
from jax_plugin.test_like_plain_jax import LOAD, save
from why.asking import call


@pytest.fixture(scope="module")
def next_release(tmp_path_factory):
    """The variables that make a process import a copy of JAX whose compiler has a new parameter."""
    folder = tmp_path_factory.mktemp("next")
    shutil.copytree(Path(find_spec("jax").origin).parent, folder / "jax")
    compiler = folder / "jax" / "_src" / "compiler.py"
    last = "pgle_profiler: profiler.PGLEProfiler | None = None,\n"
    compiler.write_text(compiler.read_text().replace(last, f"{last}    novelty: int = 0,\n", 1))
    return {"PYTHONPATH": f"{folder}:{PROBE.parent}"}


def gets_and_puts_and_says_so_once(jax, trio, **variables):
    cold = jax.start(trio[0], "probe.run(0); probe.run(1)", TPUCACHE_JOB="new", **variables)

    assert compiles(cold.finish()) == ["jit_f0", "jit_f1"]
    assert jax.run(trio[1], **variables) == HIT

    (warning,) = said_by_plugin(cold)
    assert "0.10.2 to 0.12.2" in warning and "gets and puts" in warning
    (worker,) = wait_until(lambda: call(trio[2], "Why", job="new").inactive_workers, "it is listed")
    assert worker.limited
    assert "had limited use of the cache" in trio[2].cli("why", "--job", "new").text
    assert call(trio[0], "Status").inactive_workers == 0
    return warning


def test_a_changed_signature_leaves_gets_and_puts(jax, trio, next_release):
    assert "novelty" in gets_and_puts_and_says_so_once(jax, trio, **next_release)

    assert jax.run(trio[2]) == HIT  # The entries are like any others.


def test_it_keeps_the_directory_and_takes_nothing_from_it(jax, node, next_release, tmp_path):
    theirs, ours = ({DIRECTORY: tmp_path / name} for name in ("theirs", "ours"))
    jax.run(None, **theirs)
    assert jax.run(node, **theirs, **next_release) == HIT
    assert node.keys() == []

    assert jax.run(node, **ours, **next_release) == COMPILED
    assert jax.run(None, **ours) == HIT


def test_it_stores_nothing_unsafe(jax, node, next_release, tmp_path):
    dumps = f"probe.lower().compile({{'xla_dump_to': '{tmp_path}'}})"
    spans = "probe.join_job(); probe.lower(0, probe.across(jax.devices())).compile()"

    jax.run(node, dumps, **next_release)
    jax.run(node, TPUCACHE_MODE="read-only", **next_release)
    jax.run_job([node, node], spans, **next_release)

    assert node.keys() == []


def test_it_replaces_an_entry_that_does_not_load(jax, node, next_release):
    jax.run(node)
    cache, (key,) = node.client(), node.keys()
    cache.put(key, b"no executable", replaces=cache.find(key).uid)

    assert [jax.run(node, **next_release) for _ in range(2)] == [COMPILED, HIT]


def test_its_hits_can_be_saved(jax, node, next_release, tmp_path):
    outputs = [save(jax, node, tmp_path / "file", **next_release) for _ in range(2)]

    assert outputs[1] == []
    assert jax.run(None, LOAD, tmp_path / "file") == ["2.523"]


def test_a_misfit_that_no_signature_shows_limits_it_too(jax, node):
    program = """
        from tpucache.jax._internals import Program
        del Program.corrections
        probe.run()
    """
    cold = jax.start(node, program)

    assert cold.finish() == COMPILED
    assert "gets and puts" in said_by_plugin(cold)[0]
    assert jax.run(node, program) == HIT


def test_a_jax_without_a_known_cache_object_is_left_alone_and_reported(jax, node):
    program = f"""
        import tpucache.jax
        from jax._src import compilation_cache, compiler
        del compilation_cache.decompress_executable
        before = vars(compiler) | vars(compilation_cache)
        probe.say(*(tpucache.jax.install("{node.addr}") for _ in range(2)))
        probe.say(vars(compiler) | vars(compilation_cache) == before)
        probe.run()
    """
    worker = jax.start(None, program)

    assert worker.finish() == ["False False", "True", *COMPILED]
    (warning,) = said_by_plugin(worker)
    assert "decompress_executable" in warning
    wait_until(lambda: "decompress_executable" in node.log(), "the node has logged the complaint")
    assert node.keys() == []
