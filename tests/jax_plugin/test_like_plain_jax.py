"""What a job sees of its executables and of JAX's cache is what it would without tpucache."""

import pytest

import tpucache
from jax_plugin.processes import COMPILED, DEFAULTS, DIRECTORY, HIT, PATIENCE, THRESHOLD, compiles

SAVE = """
    import pathlib, pickle, sys
    from jax.experimental import serialize_executable
    compiled = jax.jit(lambda x: jax.numpy.tanh(x) @ x + 1).lower(probe.X).compile()
    input()
    pathlib.Path(sys.argv[1]).write_bytes(pickle.dumps(serialize_executable.serialize(compiled)))
"""
LOAD = """
    import pathlib, pickle, sys
    from jax.experimental.serialize_executable import deserialize_and_load
    for file in sys.argv[1:]:
        compiled = deserialize_and_load(*pickle.loads(pathlib.Path(file).read_bytes()))
        probe.say(f"{compiled(probe.X).tolist()[0][0]:.3f}")
"""
RAISES = {"JAX_RAISE_PERSISTENT_CACHE_ERRORS": 1}


def save(jax, node, file, **variables):
    worker = jax.start(node, SAVE, file, **variables)
    worker.write_line()
    return worker.finish(PATIENCE)


def test_a_miss_runs_the_fresh_executable(jax, node):
    program = "probe.say(probe.was_loaded(probe.lower().compile()))"

    assert jax.run(node, program) == ["compiling jit_f0", "False"]


@pytest.mark.parametrize("variables", [{}, DEFAULTS], ids=["an entry", "a pack"])
def test_an_executable_can_be_saved_after_a_miss_and_after_a_hit(jax, node, tmp_path, variables):
    files = tmp_path / "cold", tmp_path / "warm"

    outputs = [save(jax, node, file, **variables) for file in files]

    assert outputs == [["compiling jit__lambda"], []]
    assert jax.run(None, LOAD, *files) == ["2.523"] * 2


def test_and_after_a_hit_in_the_directory(jax, node, tmp_path):
    directory = {DIRECTORY: tmp_path / "directory"}
    save(jax, None, tmp_path / "plain", **directory)

    assert save(jax, node, tmp_path / "warm", **directory) == []
    assert jax.run(None, LOAD, tmp_path / "warm") == ["2.523"]


def test_saving_raises_if_the_entry_has_gone_since_the_hit(jax, node, tmp_path):
    save(jax, node, tmp_path / "cold")
    worker = jax.start(
        node, SAVE.replace("input()", "probe.say('hit'); input()"), tmp_path / "warm"
    )
    assert worker.read_line(PATIENCE) == "hit"
    node.client().remove(node.keys()[0])

    worker.write_line()

    assert worker.wait(PATIENCE) == 1
    assert "TPUCACHE_MODE=refresh" in worker.log()
    assert not (tmp_path / "warm").exists()


@pytest.mark.parametrize("threshold", [0, None])
@pytest.mark.parametrize("with_directory", [False, True])
def test_jax_counts_each_miss_and_each_hit_once(jax, node, tmp_path, threshold, with_directory):
    variables = {THRESHOLD: threshold, DIRECTORY: tmp_path if with_directory else None}
    program = "probe.tell_events(); probe.run()"

    assert jax.run(node, program, **variables) == ["compiling jit_f0", "cache_misses", "8"]
    assert jax.run(node, program, **variables) == ["cache_hits", *HIT]


def test_a_compile_under_the_users_threshold_is_explained_but_no_miss_to_count(jax, node):
    variables = {THRESHOLD: 1000, "JAX_EXPLAIN_CACHE_MISSES": 1}
    worker = jax.start(node, "probe.tell_events(); probe.run()", **variables)

    assert worker.finish() == COMPILED
    assert "PERSISTENT COMPILATION CACHE MISS for 'jit_f0'" in worker.log()
    assert "Not writing persistent cache entry for 'jit_f0' because it took" in worker.log()
    assert "tpucache: jit_f0: compiled" in worker.log()


def test_the_caches_errors_are_raised_if_jax_is_told_to(jax, cluster):
    node, dead, full = cluster.add(), cluster.define(), cluster.add("--capacity", "1000", join=[])
    assert jax.run(node, **RAISES) == COMPILED
    assert jax.run(node, **RAISES) == HIT
    cache, (key,) = tpucache.Client(node.addr), node.keys()
    cache.put(key, b"no executable", replaces=cache.find(key).uid)

    for at, error in ((node, "JaxRuntimeError"), (dead, "Unavailable"), (full, "capacity")):
        worker = jax.start(at, **RAISES)
        assert worker.wait(PATIENCE) == 1
        assert error in worker.log()


def test_checking_contents_compiles_and_raises_for_an_entry_that_differs(jax, node):
    checking = {"JAX_COMPILATION_CACHE_CHECK_CONTENTS": 1}
    # No two compiles for a CPU give the same bytes, so both are made to be the same one.
    twice = """
        from jax._src import compiler
        import functools
        once = functools.cache(lambda: stock(*first))
        stock, first = compiler.backend_compile_and_load, []
        compiler.backend_compile_and_load = lambda *it: (first.extend(it), once())[1]
        probe.run(); probe.run()
    """
    assert jax.run(node, twice, **checking) == [*COMPILED, "8"]
    cache, (key,) = tpucache.Client(node.addr), node.keys()
    cache.put(key, b"another executable", replaces=cache.find(key).uid)

    worker = jax.start(node, **checking)

    assert worker.wait(PATIENCE) == 1
    assert compiles([worker.read_line()]) == ["jit_f0"]
    assert "CacheVerificationError" in worker.log()


@pytest.mark.parametrize("threshold", [0, None])
def test_the_back_end_is_let_go_at_exit_so_that_it_waits_for_its_computations(jax, node, threshold):
    program = """
        import atexit, gc, sys
        atexit.register(lambda: (gc.collect(), print(sys.getrefcount(backend))))
        import jax, numpy
        backend = jax.devices()[0].client
        for rows in range(1, 1 + int(sys.argv[1])):
            jax.jit(lambda x: x @ x.T)(numpy.ones((rows, 2)))
    """

    def references(node, programs):
        settings = {THRESHOLD: threshold, "TPUCACHE_LOAD_AHEAD": 1}
        return jax.start_bare(node, program, programs, **settings).finish(PATIENCE)

    assert references(node, 3) == references(None, 3)
    assert references(node, 1) == references(None, 1)
