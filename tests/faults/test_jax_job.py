"""A JAX job pays for an outage once, and gets past a frozen holder, Ctrl-C and a fork."""

import itertools
import signal
import time

import pytest

from harness import in_parallel, wait_until, within
from jax_plugin.processes import COMPILED, HIT, PATIENCE, compiles, said_by_plugin, warnings_of

# Takes orders, and answers each with the seconds that it took, other than in XLA.
OBEDIENT = """
    import sys, time, tpucache.jax
    from jax._src import compiler

    def timed(*arguments, compile=compiler.backend_compile_and_load):
        global started
        before = time.monotonic()
        executable = compile(*arguments)
        started += time.monotonic() - before
        return executable

    compiler.backend_compile_and_load = timed
    for order, number in map(str.split, sys.stdin):
        lowered = probe.lower(int(number))
        started = time.monotonic()
        if order == "agree":
            tpucache.jax.agree_on(lowered, rank=0, size=2)
        else:
            assert int(lowered.compile()(probe.X)) == 8 + int(number)
        probe.say(time.monotonic() - started)
"""

AGREES_WITH_A_RANK_THAT_NEVER_COMES = """
    import tpucache.jax

    tpucache.jax.agree_on(probe.lower(), rank=0, size=2)
    probe.say("going on")
"""


class Job:
    """One JAX process, and all the time that it has spent on anything but compiling."""

    _numbers = itertools.count()  # Shared, so that no job hits the program of another.

    def __init__(self, jax, address):
        self.worker = jax.start(None, OBEDIENT, TPUCACHE_ADDR=address)
        self.seconds_lost = 0

    def order(self, order, number):
        """Returns whether XLA compiled."""
        self.worker.write_line(f"{order} {number}")
        line = self.worker.read_line(PATIENCE)
        compiled = line.startswith("compiling")
        self.seconds_lost += float(self.worker.read_line(PATIENCE) if compiled else line)
        return compiled

    def compile_another(self):
        number = next(self._numbers)
        assert self.order("run", number)
        return number

    def sit_out(self, pause=0.0):
        """Fails unless all the programs together cost 10 s at most, and one warning."""
        self.seconds_lost = 0
        for index in range(20):
            number = self.compile_another()
            if index % 5 == 0:
                self.order("agree", number)
            time.sleep(pause)
        assert self.seconds_lost <= 10
        assert len(said_by_plugin(self.worker)) == 1

    def use_the_cache_again(self):
        wait_until(lambda: not self.order("run", self.compile_another()), "a new program hits", 10)
        assert len(warnings_of(self.worker)) == 1


def test_a_frozen_node_costs_ten_seconds_in_all_and_is_used_again_when_it_thaws(jax, node):
    addresses = [node.addr, node.tcp_addr, f"{node.addr},{node.tcp_addr}"]
    jobs = [Job(jax, address) for address in addresses]
    in_parallel(Job.compile_another, jobs)

    node.freeze()
    # The pauses make the outage last for several of the client's attempts to end it.
    in_parallel(lambda job: job.sit_out(pause=0.5), jobs)
    node.thaw()

    in_parallel(Job.use_the_cache_again, jobs)


def test_a_frozen_leader_that_nobody_can_replace_costs_ten_seconds_in_all(jax, cluster):
    leader, mirror = cluster.start(2)
    job = Job(jax, mirror.addr)
    job.compile_another()

    leader.freeze()
    job.sit_out()
    leader.thaw()

    job.use_the_cache_again()


def test_a_dead_node_costs_ten_seconds_in_all_and_serves_its_programs_when_restarted(jax, node):
    job = Job(jax, node.addr)
    earlier = job.compile_another()

    node.kill()
    job.sit_out()
    node.start()

    job.use_the_cache_again()
    assert not job.order("run", earlier)


def test_a_node_that_is_not_there_yet_costs_ten_seconds_in_all_and_is_used_later(jax, cluster):
    node = cluster.define()
    job = Job(jax, node.addr)

    job.sit_out()
    node.start()

    job.use_the_cache_again()


@pytest.mark.alone
def test_a_node_that_freezes_in_mid_call_holds_up_no_holder_waiter_or_agreeing_rank(jax, node):
    holder = jax.start_compiling(node)
    waiters = [
        jax.start_waiting(node, TPUCACHE_ADDR=address)
        for address in [node.addr, f"{node.addr},{node.tcp_addr}"]
    ]
    early = jax.start(node, AGREES_WITH_A_RANK_THAT_NEVER_COMES)
    wait_until(lambda: node.status()["groups"], "a rank waits for the other", PATIENCE)

    node.freeze()

    with within(10):
        holder.write_line()
        assert holder.read_line() == "8"
        assert [waiter.read_line() for waiter in waiters] == ["compiling jit_f0"] * 2
        assert early.read_line() == "going on"
    assert [worker.finish() for worker in [holder, *waiters]] == [[], ["8"], ["8"]]
    assert len(warnings_of(holder)) == len(warnings_of(early)) == 1


def test_a_pool_of_threads_pays_for_a_frozen_node_once_between_them(jax, node):
    program = """
        from concurrent.futures import ThreadPoolExecutor

        programs = [probe.lower(number) for number in range(32)]
        probe.run(99); input()
        with ThreadPoolExecutor(8) as pool:
            executables = list(pool.map(lambda lowered: lowered.compile(), programs))
        probe.say([int(run(probe.X)) - 8 for run in executables] == list(range(32)))
    """
    worker = jax.start(node, program, TPUCACHE_LEASES=2)
    assert [worker.read_line(PATIENCE) for _ in range(2)] == ["compiling jit_f99", "107"]

    node.freeze()

    with within(10):
        worker.write_line()
        one_for_each_thread = [worker.read_line() for _ in range(8)]
    *rest, all_right = worker.finish()
    assert len(set(compiles(one_for_each_thread, rest))) == 32 and all_right == "True"
    assert len(warnings_of(worker)) == 1


@pytest.mark.alone
def test_a_waiter_takes_over_from_a_frozen_holder_which_finishes_when_it_thaws(jax, node):
    holder = jax.start_compiling(node)
    waiter = jax.start_waiting(node)

    with within(10):
        holder.freeze()
        assert waiter.read_line() == COMPILED[0]

    assert waiter.finish() == HIT
    stored = node.uids()
    holder.thaw()
    holder.write_line()
    assert holder.finish() == HIT
    assert len(stored) == 1 and node.uids() == stored


@pytest.mark.alone
def test_ctrl_c_ends_each_kind_of_wait_and_the_job_can_go_on(jax, node):
    program = """
        import tpucache.jax

        probe.tell_waits()
        for wait in (probe.run, lambda: tpucache.jax.compile_all([probe.lower()])):
            try:
                wait()
            except KeyboardInterrupt:
                probe.say("interrupted")
        input()
        probe.run()
    """
    holder = jax.start_compiling(node)
    waiter = jax.start(node, program)

    for _ in range(2):
        assert waiter.read_line(PATIENCE) == "waiting"
        with within(2):
            waiter.signal(signal.SIGINT)
            wait_until(lambda: waiter.read_line() == "interrupted", "the wait ends")

    holder.write_line()
    assert holder.finish() == HIT
    waiter.write_line()
    assert waiter.finish() == HIT


def test_a_job_that_forks_data_loaders_after_its_first_compile_keeps_its_cache(jax, node):
    program = """
        import multiprocessing

        probe.run()
        with multiprocessing.get_context("fork").Pool(2) as loaders:
            probe.say(loaders.map(abs, [-1, -2]))
            probe.run(1)
        probe.run(0)
        probe.run(1)
    """
    worker = jax.start(node, program)

    assert worker.finish(PATIENCE) == [*COMPILED, "[1, 2]", "compiling jit_f1", "9", "8", "9"]
    assert warnings_of(worker) == []
