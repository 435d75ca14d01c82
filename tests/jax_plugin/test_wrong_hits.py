"""What JAX's key does not tell apart, and what no key could find again."""

import pytest

from jax_plugin.processes import COMPILED, DIRECTORY, HIT, compiles, said_by_plugin

PARTITIONED = """
    import numpy as np
    from jax.experimental.custom_partitioning import custom_partitioning
    jax.config.update("jax_num_cpu_devices", 2)
    double = custom_partitioning(lambda x: x * 2)
    def partition(mesh, given, result):
        return mesh, double.fun, result.sharding, (given[0].sharding,)
    double.def_partition(partition=partition, sharding_rule="i j -> i j")
    result = jax.jit(lambda x: double(x) + 1)(probe.across(jax.devices()))
    probe.say(int(np.asarray(result).sum()))
    probe.run()
"""


def test_a_dump_is_not_lost_to_a_hit(jax, node, tmp_path):
    by_flag, by_option = tmp_path / "flag", tmp_path / "option"
    assert jax.run(node) == COMPILED

    assert jax.run(node, XLA_FLAGS=f"--xla_dump_to={by_flag}") == COMPILED
    program = f"probe.lower().compile({{'xla_dump_to': '{by_option}'}})"
    assert compiles(jax.run(node, program)) == ["jit_f0"]

    assert list(by_flag.glob("*jit_f0*"))
    assert list(by_option.glob("*jit_f0*"))


def test_the_dump_that_maxtext_always_sets_is_cached_for_jobs_with_the_same_one(
    jax, node, tmp_path
):
    flags = f"--xla_dump_to={tmp_path}/dump --xla_dump_hlo_module_re=jit_f0"
    assert jax.run(node, XLA_FLAGS=flags) == COMPILED

    assert jax.run(node, XLA_FLAGS=flags) == HIT
    assert jax.run(node, XLA_FLAGS=flags.replace("/dump ", "/other ")) == COMPILED
    assert jax.run(node) == COMPILED
    stored = node.keys()
    assert jax.run(node, XLA_FLAGS=f"{flags} --xla_dump_hlo_snapshots") == COMPILED
    assert node.keys() == stored


def test_nothing_is_stored_that_was_compiled_under_an_option_which_the_key_lacks(
    jax, node, tmp_path
):
    jax.run(node, XLA_FLAGS=f"--xla_dump_to={tmp_path} --xla_dump_hlo_snapshots")
    jax.run(node, "probe.lower().compile({'xla_dump_hlo_module_re': 'none'})")
    jax.run(node, LIBTPU_INIT_ARGS="--xla_tpu_sdc_checker_enable_sdc_event_callbacks=true")
    assert node.keys() == []

    jax.run(node, XLA_FLAGS="--xla_force_host_platform_device_count=2")
    assert len(node.keys()) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [("--a=1 --a=2", "--a=2 --a=1"), ("--a --noa", "--noa --a"), ("--a 1 --b 2", "--a 2 --b 1")],
)
def test_the_order_of_flags_counts_where_it_decides_their_values(
    jax, node, tmp_path, first, second
):
    def run(flags):
        return jax.run(node, LIBTPU_INIT_ARGS=flags, **{DIRECTORY: tmp_path})

    assert [run(first), run(second), run(first)] == [COMPILED, COMPILED, HIT]


def test_the_order_of_other_flags_does_not(jax, node):
    assert jax.run(node, LIBTPU_INIT_ARGS="--a=1 --b=2") == COMPILED
    assert jax.run(node, LIBTPU_INIT_ARGS="--b=2 --a=1") == HIT


@pytest.mark.parametrize("late", [False, True], ids=["by the hook", "by a late install"])
def test_flags_that_change_after_the_back_end_has_started_pass_for_neither(jax, node, late):
    changes = f"""
        import os
        jax.devices()
        os.environ["LIBTPU_INIT_ARGS"] = "--a=2"
        import tpucache.jax
        tpucache.jax.install("{node.addr}")
        probe.run(0); probe.run(1)
    """
    for value in (1, 2):
        jax.run(node, LIBTPU_INIT_ARGS=f"--a={value}")

    outputs = [jax.run(None if late else node, changes, LIBTPU_INIT_ARGS="--a=1") for _ in range(2)]

    assert list(map(compiles, outputs)) == [["jit_f0", "jit_f1"], []]
    for value in (1, 2):
        assert compiles(jax.run(node, "probe.run(1)", LIBTPU_INIT_ARGS=f"--a={value}")) == [
            "jit_f1"
        ]


def test_flags_that_a_program_sets_before_the_back_end_starts_are_the_ones_in_force(jax, node):
    jax.run(node, LIBTPU_INIT_ARGS="--a=2")

    assert jax.run(node, "import os; os.environ['LIBTPU_INIT_ARGS'] = '--a=2'; probe.run()") == HIT


def test_a_tpu_program_without_its_hosts_first_device_is_left_to_jax_unless_told(jax, node):
    program = """
        jax.config.update("jax_num_cpu_devices", 4)
        probe.pose_as("tpu")
        for number, devices in enumerate((jax.devices()[:2], jax.devices()[2:])):
            probe.lower(number, probe.across(devices)).compile()
    """
    assert compiles(jax.run(node, program, TPUCACHE_ANY_DEVICES=1)) == ["jit_f0", "jit_f1"]
    assert compiles(jax.run(node, program, TPUCACHE_ANY_DEVICES=1)) == []

    assert compiles(jax.run(node, program)) == ["jit_f1"]


def test_custom_partitioning_is_named_as_the_cause_and_stored_only_without_its_address(jax, node):
    worker = jax.start(node, PARTITIONED, TPUCACHE_VERBOSE=1)

    assert worker.finish() == ["compiling jit__lambda", "12", *COMPILED]
    switch = "jax_remove_custom_partitioning_ptr_from_cache_key"
    assert switch in said_by_plugin(worker)[0]
    assert [key.split("-")[0] for key in node.keys("jit")] == ["jit_f0"]

    jax.run(node, PARTITIONED, **{switch.upper(): 1})
    assert compiles(jax.run(node, PARTITIONED, **{switch.upper(): 1})) == []


def test_a_profile_guided_program_is_found_at_a_restart(jax, node):
    # No CPU has a profile, so the first run stores its program as the optimized one.
    optimizes = """
        from jax._src import compiler
        compiler._is_executable_in_cache = lambda *_: True
        probe.run()
    """
    expecting = {"JAX_COMPILATION_CACHE_EXPECT_PGLE": 1}
    assert jax.run(node, optimizes, **expecting) == COMPILED

    assert jax.run(node, **expecting) == HIT
