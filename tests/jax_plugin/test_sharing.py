"""Processes that share out a list of programs, by `compile_all` or from a pool of threads."""

import pytest

from harness import keeps, wait_until
from jax_plugin.processes import PATIENCE, compiles, finish_all

NAMES = [f"jit_f{number}" for number in range(4)]
RESULTS = "8 9 10 11"

COMPILE_ALL = """
    import tpucache.jax
    probe.hold_compiles()
    compiled = tpucache.jax.compile_all(probe.lower(number) for number in range(4))
    probe.say(*(int(program(probe.X)) for program in compiled))
"""

THREAD_POOL = """
    import os
    from concurrent.futures import ThreadPoolExecutor
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    probe.hold_compiles()
    programs = [probe.lower(number) for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        compiled = list(pool.map(lambda lowered: lowered.compile(), programs))
    probe.say(*(int(program(probe.X)) for program in compiled))
"""


def first_compiles(workers):
    return [worker.read_line(PATIENCE) for worker in workers]


def let_finish(workers):
    for worker in workers:
        worker.write_line("all")
    return finish_all(workers)


@pytest.mark.alone
def test_compile_all_gives_each_process_a_program_of_its_own_and_all_the_results(jax, trio):
    workers = [jax.start(node, COMPILE_ALL) for node in trio]

    at_once = first_compiles(workers)
    outputs = let_finish(workers)

    assert compiles(at_once) == NAMES[:3]
    assert compiles(at_once, *outputs) == NAMES
    assert [output[-1] for output in outputs] == [RESULTS] * 3


@pytest.mark.alone
def test_compile_all_waits_only_when_nothing_is_left_and_takes_over_from_any_dead_holder(jax, node):
    slow = jax.start_compiling(node)
    doomed = jax.start(node, "probe.hold_compiles(); probe.run(1)")
    assert first_compiles([doomed]) == ["compiling jit_f1"]
    worker = jax.start(node, "\n    probe.tell_waits()" + COMPILE_ALL, TPUCACHE_VERBOSE=1)
    worker.write_line("all")
    assert first_compiles([worker] * 3) == ["compiling jit_f2", "compiling jit_f3", "waiting"]

    doomed.kill()  # The worker is waiting for the other one.

    wait_until(lambda: worker.read_line() == "compiling jit_f1", "it takes over")
    slow.write_line()
    *rest, results = worker.finish()
    assert (compiles(rest), results) == ([], RESULTS)
    assert "jit_f0: waited" in worker.log()


def test_compile_all_compiles_in_order_with_no_cache_or_no_node(jax, cluster):
    outputs = let_finish([jax.start(node, COMPILE_ALL) for node in (None, cluster.define())])

    assert outputs == [[*(f"compiling {name}" for name in NAMES), RESULTS]] * 2


@pytest.mark.alone
def test_a_thread_pool_on_one_core_leaves_programs_for_a_process_that_comes_later(jax, node):
    early = jax.start(node, THREAD_POOL)
    (first,) = first_compiles([early])
    late = jax.start(node, THREAD_POOL)
    (second,) = first_compiles([late])
    keeps(lambda: not early.has_spoken and not late.has_spoken, "each has one lease", 0.5)

    outputs = let_finish([early, late])

    assert compiles([first, second], *outputs) == NAMES
    assert [output[-1] for output in outputs] == [RESULTS] * 2


def test_a_process_leases_as_many_programs_as_it_is_told_to(jax, node):
    worker = jax.start(node, THREAD_POOL, TPUCACHE_LEASES=3)

    assert len(set(first_compiles([worker] * 3))) == 3
    keeps(lambda: not worker.has_spoken, "the fourth thread waits its turn", 0.5)


def test_a_hit_does_not_queue_behind_the_compiles_of_other_threads(jax, node):
    jax.run(node)
    program = """
        import threading
        probe.hold_compiles()
        threading.Thread(target=probe.run, args=[1]).start()
        probe.a_compile_began.wait()
        probe.run(0)
    """
    worker = jax.start(node, program, TPUCACHE_LEASES=1)

    assert first_compiles([worker] * 2) == ["compiling jit_f1", "8"]
