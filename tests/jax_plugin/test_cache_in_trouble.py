"""The job goes on, with one warning, whatever ails the cache."""

import pytest

from harness import wait_until
from jax_plugin.processes import COMPILED, HIT, PATIENCE, compiles, warnings_of

# The first program may take 10 s to give up on the cache. The rest must not pay that again.
MANY_PROGRAMS = """
    probe.say("ready"); input()
    for number in range(20):
        probe.run(number)
"""


def goes_on_through(worker, trouble):
    assert worker.read_line(PATIENCE) == "ready"
    trouble()
    worker.write_line()
    first = worker.read_line(timeout=10)
    assert len(compiles([first, *worker.finish(timeout=30)])) == 20
    assert len(warnings_of(worker)) == 1


def test_a_frozen_node_holds_up_only_the_first_program(jax, node):
    goes_on_through(jax.start(node, MANY_PROGRAMS), node.freeze)


def test_a_lost_quorum_holds_up_only_the_first_program(jax, trio):
    goes_on_through(jax.start(trio[2], MANY_PROGRAMS), lambda: [node.kill() for node in trio[:2]])


def test_a_program_that_the_node_holds_hits_without_a_quorum(jax, trio):
    assert jax.run(trio[2]) == COMPILED
    for node in trio[:2]:
        node.kill()

    worker = jax.start(trio[2])

    assert worker.finish() == HIT
    assert warnings_of(worker) == []


@pytest.mark.alone
def test_holder_and_waiter_both_finish_when_their_node_dies(jax, node):
    holder = jax.start_compiling(node)
    waiter = jax.start_waiting(node)

    node.kill()
    holder.write_line()

    assert holder.finish() == HIT
    assert waiter.finish() == COMPILED


def test_a_node_that_comes_up_later_is_used(jax, cluster):
    program = """
        for number in range(1000):
            probe.run(number)
            input()
    """
    node = cluster.define()
    worker = jax.start(node, program)
    assert [worker.read_line(PATIENCE) for _ in COMPILED] == COMPILED

    node.start()

    wait_until(lambda: worker.write_line() or node.keys(), "a program is stored")
    (warning,) = warnings_of(worker)
    assert str(node.socket) in warning


def test_a_program_that_is_too_big_for_the_node_still_runs(jax, cluster):
    node = cluster.add("--capacity", "1000")
    worker = jax.start(node, "probe.run(0); probe.run(1)")

    assert worker.finish() == [*COMPILED, "compiling jit_f1", "9"]
    (warning,) = warnings_of(worker)
    assert "capacity" in warning


def test_a_read_token_hits_and_compiles_what_it_misses(jax, cluster):
    credentials = cluster.credentials()
    node = cluster.add(credentials=credentials)
    assert jax.run(node) == COMPILED

    reader = jax.start(
        None,
        "for number in range(3): probe.run(number)",
        TPUCACHE_ADDR=node.addr,
        TPUCACHE_TOKEN=credentials.read_token,
    )

    assert compiles(reader.finish()) == ["jit_f1", "jit_f2"]
    assert len(warnings_of(reader)) == 1
    assert len(node.keys()) == 1
