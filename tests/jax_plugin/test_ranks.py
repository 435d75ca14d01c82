"""A program that spans processes is loaded by all of them, or compiled by all."""

import pytest

from jax_plugin.processes import DEFAULTS, PATIENCE, THRESHOLD, compiles, finish_all, warnings_of

# Its collectives hang if one rank runs a fresh executable and the other a loaded one.
STEP = """
    import numpy as np
    jax.config.update("jax_num_cpu_devices", 2)
    rank = probe.join_job()
    mesh, rows = jax.sharding.Mesh(np.array(jax.devices()), ("d",)), jax.P("d")
    batch = probe.across(jax.devices())
    def mix(x):
        return jax.lax.ppermute(x, "d", [(i, (i + 1) % 4) for i in range(4)]) + jax.lax.psum(x, "d")
    def step(x):
        y = jax.shard_map(mix, mesh=mesh, in_specs=rows, out_specs=rows)(x)
        return (y.T @ x).sum() + (y @ x.T).max()
    def run(options=None):
        compiled = jax.jit(lambda x: step(x)).lower(batch).compile(options)
        probe.say(int(compiled(batch)), "loaded" if probe.was_loaded(compiled) else "fresh")
"""
COMPILING = "compiling jit__lambda"
FRESH = [COMPILING, "90 fresh"]
LOADED = ["90 loaded"]


def step(*lines):
    return STEP + "".join(f"    {line}\n" for line in lines or ["run()"])


def next_line(rank):
    return rank.read_line(PATIENCE)


def test_one_rank_compiles_for_all_and_reloads_and_all_hit_next_time(jax, trio):
    assert sorted(jax.run_job(trio[:2], step())) == [LOADED, [COMPILING, *LOADED]]
    assert jax.run_job(trio[1:], step()) == [LOADED] * 2


def test_a_rank_without_the_plugin_has_all_compile_on_a_cold_and_on_a_warm_cache(jax, node):
    assert jax.run_job([node, None], step()) == [FRESH] * 2
    jax.run_job([node, node], step())

    ranks = jax.start_job([None, node], step())

    assert finish_all(ranks) == [FRESH] * 2
    (warning,) = warnings_of(ranks[1])
    assert "no plugin" in warning


def test_a_rank_whose_node_is_dead_has_all_compile_side_by_side(jax, cluster):
    node, dead = cluster.add(), cluster.define()
    jax.run_job([node, node], step())

    ranks = jax.start_job([node, dead], step("probe.hold_compiles()", "run()"))

    assert [next_line(rank) for rank in ranks] == [COMPILING] * 2
    for rank in ranks:
        rank.write_line()
    assert finish_all(ranks) == [["90 fresh"]] * 2


@pytest.mark.alone
def test_a_waiting_rank_compiles_as_soon_as_another_must(jax, cluster):
    node, dead = cluster.add(), cluster.define()
    program = """
        rank = probe.join_job()
        lowered = probe.lower(0, probe.across(jax.devices()))
        probe.tell_waits(); probe.hold_compiles(); input()
        probe.say(probe.was_loaded(lowered.compile()))
    """
    holder, waiter, stranded = ranks = jax.start_job([node, node, dead], program)
    for rank, says in ((holder, "compiling jit_f0"), (waiter, "waiting")):
        rank.write_line()
        assert next_line(rank) == says

    stranded.write_line()

    assert [next_line(rank) for rank in (stranded, waiter)] == ["compiling jit_f0"] * 2
    for rank in ranks:
        rank.write_line()
    assert finish_all(ranks) == [["False"]] * 3


@pytest.mark.parametrize(
    "odd_one",
    [
        "rank and jax.config.update('jax_enable_compilation_cache', False); run()",
        "run({'xla_cpu_enable_fast_min_max': False} if rank else None)",
        "import os; os.environ['TPUCACHE_MODE'] = ('read-write', 'refresh')[rank]; run()",
    ],
    ids=["caching is off", "another key", "refresh"],
)
def test_a_rank_that_goes_its_own_way_has_all_compile(jax, node, odd_one):
    jax.run_job([node, node], step())

    assert jax.run_job([node, node], step(odd_one)) == [FRESH] * 2


def test_programs_that_only_one_rank_compiles_cost_one_wait(jax, node):
    alone = "rank or [probe.lower(n, batch).compile() for n in range(20)]"
    barrier = "jax._src.distributed.global_state.client.wait_at_barrier('alone', 100_000)"

    first, second = jax.run_job([node, node], step(alone, barrier, "run()"))

    assert first[-1] == second[-1]


def test_a_program_that_all_have_loaded_is_loaded_again_when_its_entry_is_gone(jax, node):
    again = ["run()", "probe.say('ran')", "input()", "run()"]
    ranks = jax.start_job([node, node], step(*again))
    for rank in ranks:
        while next_line(rank) != "ran":
            pass
    node.client().remove(node.keys()[0])
    for rank in ranks:
        rank.write_line()

    assert [output[-1] for output in finish_all(ranks)] == LOADED * 2


def test_small_programs_are_loaded_by_all_ranks_next_time(jax, node):
    program = """
        probe.join_job()
        compiled = jax.jit(lambda x: x.sum()).lower(batch := probe.across(jax.devices())).compile()
        probe.say(int(compiled(batch)), probe.was_loaded(compiled))
    """
    assert jax.run_job([node, node], program, **DEFAULTS) == [[COMPILING, "4 False"]] * 2
    assert jax.run_job([node, node], program, **DEFAULTS) == [["4 True"]] * 2


@pytest.mark.alone
def test_a_rank_that_waited_gets_the_program_under_any_threshold(jax, node):
    program = step("probe.tell_waits(); probe.hold_compiles()", "run()")
    ranks = jax.start_job([node, node], program, **{THRESHOLD: 60})
    by_first_line = {next_line(rank): rank for rank in ranks}

    by_first_line[COMPILING].write_line()

    assert "waiting" in by_first_line
    assert finish_all(ranks) == [LOADED] * 2


def test_compile_all_shares_out_programs_that_span_the_ranks(jax, node):
    program = """
        import tpucache.jax
        probe.join_job()
        batch = probe.across(jax.devices())
        compiled = tpucache.jax.compile_all([probe.lower(number, batch) for number in range(4)])
        probe.say(*(int(it(batch)) for it in compiled if probe.was_loaded(it)))
    """
    outputs = jax.run_job([node, node], program)

    assert compiles(*outputs) == [f"jit_f{number}" for number in range(4)]
    assert [output[-1] for output in outputs] == ["8 9 10 11"] * 2


def test_gpu_ranks_all_compile_until_all_have_it(jax, cluster):
    node, dead = cluster.add(), cluster.define()
    program = step("probe.pose_as('gpu')", "run()")

    assert jax.run_job([node, node], program) == [FRESH] * 2
    assert jax.run_job([node, node], program) == [LOADED] * 2
    assert jax.run_job([dead, node], program) == [FRESH] * 2


def test_programs_for_each_ranks_own_device_hit_on_that_device(jax, node):
    program = """
        rank = probe.join_job()
        result = probe.lower().compile()(probe.X)
        probe.say(int(result), result.device.process_index == rank)
    """
    jax.run_job([node, node], program)

    assert jax.run_job([node, node], program) == [["8 True"]] * 2
