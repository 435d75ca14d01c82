"""Who waits for whom, who never waits, and what is said about it."""

import re

import pytest

from harness import wait_until
from jax_plugin.processes import (
    COMPILED,
    DEFAULTS,
    HIT,
    PATIENCE,
    THRESHOLD,
    compiles,
    finish_all,
    said_by_plugin,
)

pytestmark = pytest.mark.alone


def test_verbose_lines_tell_who_compiled_who_waited_and_who_hit(jax, trio):
    holder = jax.start_compiling(trio[0], TPUCACHE_VERBOSE=1)
    waiter = jax.start_waiting(trio[1], TPUCACHE_VERBOSE=1)
    holder.write_line()
    assert holder.finish() == waiter.finish() == HIT
    latecomer = jax.start(trio[2], TPUCACHE_VERBOSE=1)
    assert latecomer.finish() == HIT

    expected = {
        holder: r"compiled, \S+ s \(never stored, .*\)\ntotal: 0 hit, 0 waited, 1 compiled;",
        waiter: rf"waited, \S+ s \(for .*{trio[0].name}.*\), saved \S+ s\ntotal: 0 hit, 1 waited,",
        latecomer: r"hit, \S+ s, saved (?!0.00)(\S+) s\ntotal: 1 hit, .* 0 compiled; saved \1 s",
    }
    for worker, pattern in expected.items():
        assert re.match(f"jit_f0: {pattern}", "\n".join(said_by_plugin(worker)))


def test_a_long_wait_names_the_holder_and_a_long_compile_its_reason(jax, trio):
    holder = jax.start_compiling(trio[0])
    in_spells = "import tpucache.jax; tpucache.jax.compile_all([probe.lower()])"
    waiters = [jax.start_waiting(trio[1]), jax.start(trio[2], in_spells)]

    wait_until(lambda: all(map(said_by_plugin, waiters)), "both say whom they wait for", PATIENCE)
    holder.write_line()

    assert finish_all([holder, *waiters]) == [HIT, HIT, []]
    for waiter in waiters:
        meanwhile, afterwards = said_by_plugin(waiter)
        assert re.match(f"jit_f0: waiting for .*{trio[0].name}", meanwhile)
        assert re.match(rf"jit_f0: waited, \d\d.*{trio[0].name}", afterwards)
    (afterwards,) = said_by_plugin(holder)
    assert re.match(r"jit_f0: compiled, \d\d.*(never stored|removed)", afterwards)


def test_a_waiter_takes_over_from_a_holder_that_is_killed(jax, node):
    holder = jax.start_compiling(node)
    waiter = jax.start_waiting(node)

    holder.kill()

    assert waiter.read_line(timeout=2) == "compiling jit_f0"
    assert waiter.finish() == HIT
    assert len(node.keys()) == 1


def test_a_compile_that_raises_reaches_its_caller_and_lets_the_waiters_go(jax, node):
    program = """
        probe.hold_compiles()
        try:
            probe.run()
        except ZeroDivisionError:
            probe.say("raised")
        input()
    """
    holder = jax.start(node, program)
    assert holder.read_line(PATIENCE) == "compiling jit_f0"
    waiter = jax.start_waiting(node)

    holder.write_line("raise")

    assert holder.read_line() == "raised"
    assert waiter.finish() == COMPILED
    assert holder.running


def test_a_trivial_program_waits_for_nobody_unless_it_would_be_stored(jax, node):
    program = "jax.jit(lambda x: x + 1)(probe.X)"
    holder = jax.start(node, f"probe.hold_compiles(); {program}")
    (name,) = compiles([holder.read_line(PATIENCE)])

    assert compiles(jax.run(node, program, **{THRESHOLD: 1000})) == [name]

    waiter = jax.start(node, f"probe.tell_waits(); {program}")
    assert waiter.read_line(PATIENCE) == "waiting"


@pytest.mark.parametrize(
    "thresholds",
    [DEFAULTS, {THRESHOLD: 1000, "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": 10**9}],
    ids=["JAX's", "the user's"],
)
def test_whoever_waited_gets_the_program_whatever_the_thresholds(jax, trio, thresholds):
    holder = jax.start_compiling(trio[0], **thresholds)
    waiters = [jax.start_waiting(node, **thresholds) for node in trio[1:]]

    holder.write_line()

    assert finish_all([holder, *waiters]) == [HIT] * 3


@pytest.mark.parametrize("frozen", [False, True], ids=["idle", "frozen"])
def test_one_waiter_races_a_holder_that_gets_no_cpu_and_the_other_gets_its_result(
    jax, trio, frozen
):
    waiters = [jax.start(node, "probe.say('ready'); input(); probe.run()") for node in trio[1:]]
    assert [waiter.read_line(PATIENCE) for waiter in waiters] == ["ready"] * 2
    holder = jax.start(trio[0], "probe.hold_compiles(busy=False); probe.run()")
    assert holder.read_line(PATIENCE) == "compiling jit_f0"
    if frozen:
        holder.freeze()

    for waiter in waiters:
        waiter.write_line()

    assert sorted(finish_all(waiters)) == [HIT, COMPILED]
    holder.thaw()
    holder.write_line()
    assert holder.finish() == HIT


def test_a_gpu_program_of_one_process_is_waited_for(jax, node):
    holder = jax.start(node, "probe.pose_as('gpu'); probe.hold_compiles(); probe.run()")
    assert holder.read_line(PATIENCE) == "compiling jit_f0"
    waiter = jax.start(node, "probe.pose_as('gpu'); probe.tell_waits(); probe.run()")
    assert waiter.read_line(PATIENCE) == "waiting"

    holder.write_line()

    assert holder.finish() == waiter.finish() == HIT


def test_a_thread_that_is_inside_a_compile_never_waits(jax, node):
    jax.start_compiling(node)
    program = """
        from jax._src import compiler
        def compile_another_first(*arguments, compile=compiler.backend_compile_and_load):
            compiler.backend_compile_and_load = compile
            probe.run(0)
            return compile(*arguments)
        compiler.backend_compile_and_load = compile_another_first
        probe.run(1)
    """
    assert jax.run(node, program, TPUCACHE_LEASES=1) == [*COMPILED, "compiling jit_f1", "9"]
