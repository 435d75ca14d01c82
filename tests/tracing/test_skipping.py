"""A remembered function is not traced, and behaves as under plain JAX."""

import pytest

from jax_plugin.processes import DEFAULTS, compiles
from tracing.runs import VERSION, Runs

SIMPLE = "show(jax.jit(lambda x: scaled(x, 2))(X))"
TRAINING = """
    import hashlib, jax, jax.numpy as jnp, numpy as np
    def step(state, unused, key, *, rate):
        print("traced")
        key, noise = jax.random.split(key)
        weights = state["w"] - rate * jnp.tanh(state["w"] + jax.random.normal(noise, (4, 4)))
        return {"w": weights, "n": state["n"] + 1}, key, None
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "d")
    placed = jax.device_put(np.ones((4, 4), "f4"), jax.NamedSharding(mesh, jax.P("d")))
    state, key = {"w": placed, "n": 0}, jax.random.key(1)
    step = jax.jit(step, donate_argnums=0, static_argnames="rate")
    for _ in range(4):
        state, key, nothing = step(state, np.ones(3), key, rate=0.1)
    print(placed.is_deleted(), nothing, state["w"].sharding, state["n"].aval, key)
    print(hashlib.sha256(np.asarray(state["w"])).hexdigest())
    with jax.no_tracing():
        step(state, np.ones(3), key, rate=0.1)
"""


def test_results_are_those_of_plain_jax_and_later_calls_take_the_fast_path(jax, trio):
    env = {**VERSION, **DEFAULTS, "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}

    plain, *recording, skipping = (jax.run(node, TRAINING, **env) for node in (None, *trio))

    def results(lines):
        return [line for line in lines if not line.startswith(("compiling", "traced"))]

    assert all("traced" in lines and results(lines) == results(plain) for lines in recording)
    assert skipping == results(plain)


def test_two_traces_in_one_process_are_not_enough(runs):
    script = runs.script("""
        for _ in range(3):
            show(jax.jit(lambda x: scaled(x, 2))(X))""")

    assert script() == ["traced", "2"] * 3
    assert script() == ["traced", "2", "2", "2"]


def test_two_calls_that_share_a_program_keep_their_own_arguments(runs):
    script = runs.script("""
        f = jax.jit(lambda a, b, first: scaled(a if first else b, 2), static_argnums=2)
        show(f(X, 5 * X, True)), show(f(X, 5 * X, False))""")

    assert script.remembered() == ["2", "10"]


def test_a_result_refers_to_the_live_objects_of_its_arguments(runs):
    script = runs.script("""
        make = lambda: lambda x: x
        given = [jax.tree_util.Partial(make(), X) for _ in range(2)]
        result = jax.jit(lambda all: jax.tree.map(lambda x: scaled(x, 2), all[::-1]))(given)
        print([it.func for it in result] == [it.func for it in given[::-1]])""")

    assert script.remembered() == ["True"]


def test_lower_compile_all_and_eval_shape_skip_too(runs):
    script = runs.script("""
        import tpucache.jax
        f = jax.jit(lambda x, by: {"y": scaled(x, by).sum()}, static_argnums=1, donate_argnums=0)
        shapes = [jax.ShapeDtypeStruct((size,), "f4") for size in (1, 2, 3)]
        options = {"xla_cpu_enable_fast_math": False}
        one = f.lower(shapes[0], 2).compile(options)
        others = tpucache.jax.compile_all(f.lower(it, 2) for it in shapes[1:])
        for size, compiled in enumerate([one, *others], 1):
            print(compiled(np.ones(size, "f4")), type(compiled), compiled.args_info)
        print(one.memory_analysis().output_size_in_bytes, one.out_info, one.input_shardings)
        print(jax.eval_shape(lambda x: [scaled(x, 2), jax.random.key(0), 1], shapes[1]))
        print(f.eval_shape(shapes[0], 3))""")

    assert len(script.remembered()) == 6


def test_arrays_that_a_function_closes_over_come_with_it_and_are_audited(runs):
    script = runs.script("""
        import csv
        csv.field_size_limit(VALUE)  # No guard sees it.
        keys = jax.random.split(jax.random.key(1), 50)
        def f(x):
            table = np.arange(500, dtype="f4") * csv.field_size_limit()
            return scaled(x, table).sum() + jax.vmap(jax.random.normal)(keys).sum()
        call, compiled = jax.jit(f), jax.jit(lambda x: f(x) + 1).lower(X).compile()
        print([float(it(X + n)) for it in (call, compiled) for n in range(3)])""")
    before = script.remembered(2)

    assert script(3, TPUCACHE_AUDIT=1)[-1:] != before

    assert script.traces()[0][0] == "stale"


def test_a_job_that_reads_its_lowered_always_has_a_real_one(runs):
    script = runs.script("""
        lowered = jax.jit(lambda x: scaled(x, 2)).lower(X)
        show(lowered.compile()(X))
        if len(sys.argv[1]) > 1:
            print("multiply" in lowered.as_text())""")
    script.remembered()

    assert script(10) == ["2", "traced", "True"]
    assert script(10) == ["traced", "2", "True"]


def test_a_lowered_that_needs_its_trace_after_a_change_raises(runs):
    script = runs.script("""
        rate = 2
        lowered = jax.jit(lambda x: scaled(x, rate)).lower(X)
        lowered.compile()
        rate = 5
        try:
            VALUE == 3 and lowered.as_text()
        except RuntimeError as error:
            print(error)""")
    script.remembered()

    assert "has changed since" in script(3)[0]


def test_a_late_trace_with_newer_values_is_no_failed_audit(runs):
    script = runs.script("""
        rate, f = 2, jax.jit(lambda x: scaled(x, rate))
        f.eval_shape(jnp.ones(()))
        rate = int(sys.argv[1])
        show(f(jnp.ones(())))""")
    script.remembered()
    runs.node.cli("rm", "--prefix", "jit_")

    assert script(3) == ["traced", "3"]
    assert {fate for fate, _ in script.traces()} == {"skipped", "traced"}


def test_grad_vmap_and_an_outer_jit_trace_as_ever(runs):
    script = runs.script("""
        show((f := jax.jit(lambda x: scaled(x, 2)))(X))
        if sys.argv[1] == "3":
            show(jax.grad(f)(X)), show(jax.vmap(f)(np.ones(3, "f4")).sum())
            show(jax.jit(lambda x: f(x) + 1)(X))""")
    script.remembered()

    assert [line for line in script(3) if line != "traced"] == ["2", "2", "6", "3"]


@pytest.mark.parametrize("prefix", ["jit_", "traces."])
def test_what_has_been_removed_is_traced(runs, prefix):
    script = runs.script(SIMPLE)
    script.remembered()

    runs.node.cli("rm", "--prefix", prefix)

    assert script() == ["traced", "2"]


def test_a_damaged_record_costs_a_trace(runs):
    script = runs.script(SIMPLE)
    script.remembered()

    for entry in runs.node.cli("ls", "traces.", "--json").json():
        runs.node.client().remove(entry["key"])
        runs.node.client().put(entry["key"], b"no record")

    assert script.remembered() == ["2"]


def test_without_a_node_or_a_version_it_traces(runs):
    script = runs.script(SIMPLE)
    script.remembered()

    assert script(TPUCACHE_CODE_VERSION="") == ["traced", "2"]
    assert script(TPUCACHE_CODE_VERSION="another") == ["traced", "2"]
    assert script(TPUCACHE_MODE="refresh") == ["traced", "2"]
    runs.node.kill()
    assert script() == ["traced", "2"]


def test_remember_is_for_one_function_and_nothing_is_loaded_without_it(jax, node):
    script = Runs(jax, node, TPUCACHE_CODE_VERSION=None).script("""
        import tpucache.jax
        print("tpucache.jax._remembering.hooks" in sys.modules)
        inner = jax.jit(lambda x: x * int(os.environ["VALUE"]))
        inner(X)
        show(tpucache.jax.remember(jax.jit(lambda x: scaled(inner(x), 1)), version="one")(X))
        jax.jit(lambda x: print("another") or x)(X)""")

    assert script.remembered(TPUCACHE_CODE_VERSION="") == ["False", "2", "another"]
    assert script(3, TPUCACHE_CODE_VERSION="") == ["False", "traced", "3", "another"]


def test_the_ranks_of_a_job_skip_together_or_apart(jax, trio):
    program = """
        import os, numpy as np
        rank = probe.join_job()
        if os.environ.get("AUDITOR") == str(rank):
            os.environ["TPUCACHE_AUDIT"] = "1"
        mesh = jax.sharding.Mesh(np.array(jax.devices()), "d")
        x = jax.make_array_from_process_local_data(
            jax.NamedSharding(mesh, jax.P("d")), np.full(1, rank + 1.0, "f4")
        )
        print(int(jax.jit(lambda x: print("traced") or x.sum())(x)))
        print(int(jax.jit(lambda: jax.process_index() + 5)()))
    """

    first, _, third = (jax.run_job(trio[:2], program, **VERSION) for _ in range(3))
    apart = jax.run_job(trio[:2], program, **VERSION, AUDITOR=1)

    assert compiles(*first) and third == [["3", "5"], ["3", "6"]]
    assert apart == [["3", "5"], ["traced", "3", "6"]]
