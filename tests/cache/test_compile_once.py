"""Leases: of all the processes that want a program, one compiles it, and none waits for ever."""

import signal

import pytest

from harness import in_parallel, within
from harness.asker import ask, keep_waiting, next_compiler, share_result


def test_twelve_processes_on_three_nodes_compile_once(cluster, trio):
    compiler, waiters = next_compiler(ask(cluster, trio * 4, "step"))
    keep_waiting(waiters)

    share_result(compiler, waiters)


def test_one_waiter_takes_over_within_two_seconds_of_the_compilers_death(cluster, trio):
    compiler, waiters = next_compiler(ask(cluster, trio * 4, "step"))
    keep_waiting(waiters)

    with within(2):
        compiler.worker.kill()
        successor, waiters = next_compiler(waiters)

    keep_waiting(waiters)
    share_result(successor, waiters)


def test_a_lease_outlives_the_leader(cluster, trio):
    leader, *followers = trio
    (compiler,) = ask(cluster, followers[:1], "step")
    compiler.expect_compile()
    waiters = ask(cluster, followers * 4, "step")
    keep_waiting(waiters)

    leader.kill()
    cluster.leader()
    waiters += ask(cluster, followers, "step")

    keep_waiting(waiters, seconds=3)
    share_result(compiler, waiters)


def test_a_lease_that_dies_with_the_leader_passes_to_one_waiter(cluster, trio):
    leader, *followers = trio
    (compiler,) = ask(cluster, [leader], "step")
    compiler.expect_compile()
    waiters = ask(cluster, followers * 4, "step")
    keep_waiting(waiters)

    leader.kill()

    successor, waiters = next_compiler(waiters)
    keep_waiting(waiters)
    share_result(successor, waiters)


def test_everyone_is_let_go_together_when_the_compile_raises(cluster, trio):
    compiler, waiters = next_compiler(ask(cluster, trio * 4, "step"))
    keep_waiting(waiters)

    compiler.fail_compile()

    assert compiler.result() == "ZeroDivisionError"
    # None of these compiles has ended, so none was queued behind another.
    for waiter in waiters:
        waiter.expect_compile(timeout=5)


def test_everyone_is_let_go_after_a_second_death(cluster, trio):
    waiters = ask(cluster, trio * 2, "step")
    for _ in range(2):
        compiler, waiters = next_compiler(waiters)
        keep_waiting(waiters)
        compiler.worker.kill()

    for waiter in waiters:
        waiter.expect_compile(timeout=5)


def test_a_frozen_compiler_loses_its_lease_but_a_busy_one_keeps_it(cluster, node):
    busy = cluster.worker(
        node,
        """
        import ctypes, tpucache

        def compile():
            print("compiling")
            ctypes.PyDLL(None).pause()  # Holds the GIL for good.

        tpucache.Client().get_or_compile("busy", compile)
        """,
    )
    assert busy.read_line() == "compiling"
    patient = ask(cluster, [node], "busy")
    compiler, waiters = next_compiler(ask(cluster, [node] * 3, "step"))

    compiler.worker.freeze()

    successor, waiters = next_compiler(waiters)
    keep_waiting(patient, seconds=2)
    share_result(successor, waiters)
    compiler.worker.thaw()
    compiler.finish_compile()
    assert compiler.result() in {compiler.own_value, successor.own_value}
    assert node.client().get("step").decode() == successor.own_value


def test_a_waiter_takes_over_when_the_compilers_node_freezes(cluster, trio):
    (compiler,) = ask(cluster, trio[2:], "step")
    compiler.expect_compile()
    waiters = ask(cluster, trio[:2], "step")
    keep_waiting(waiters)

    compiler.node.freeze()

    share_result(*next_compiler(waiters))


def test_a_waiter_compiles_for_itself_after_its_timeout(cluster, node):
    (compiler,) = ask(cluster, [node], "step")
    compiler.expect_compile()
    (waiter,) = ask(cluster, [node], "step", timeout=1.5)

    keep_waiting([waiter])
    waiter.expect_compile(timeout=5)

    share_result(waiter, [])
    assert f"pid {compiler.worker.pid}" in waiter.worker.log(), "it warns, and names the holder"


def test_ctrl_c_ends_a_wait_and_leaves_the_others_waiting(cluster, node):
    compiler, (interrupted, waiter) = next_compiler(ask(cluster, [node] * 3, "step"))
    keep_waiting([interrupted, waiter])

    interrupted.worker.signal(signal.SIGINT)

    assert interrupted.result(timeout=2) == "KeyboardInterrupt"
    share_result(compiler, [waiter])


def test_a_put_from_elsewhere_ends_the_wait(cluster, trio):
    _, waiters = next_compiler(ask(cluster, trio, "step"))

    trio[0].client().put("step", b"imported")

    assert [waiter.result() for waiter in waiters] == ["imported"] * 2


@pytest.mark.timeout(30)
def test_a_thread_inside_its_own_compile_never_waits(cluster, node):
    (other,) = ask(cluster, [node], "leased elsewhere")
    other.expect_compile()
    cache = node.client()

    def outer():
        same = cache.get_or_compile("outer", lambda: b"a")
        return same + cache.get_or_compile("leased elsewhere", lambda: b"b")

    assert cache.get_or_compile("outer", outer) in {b"ab", b"a"}


def test_threads_of_one_client_compile_each_key_once(node):
    cache, compiled = node.client(), []

    def get(key):
        return cache.get_or_compile(key, lambda: compiled.append(key) or key.encode())

    keys = [str(number % 8) for number in range(64)]

    assert in_parallel(get, keys) == [key.encode() for key in keys]
    assert sorted(compiled) == sorted(set(keys))


def test_a_forked_child_does_not_keep_its_dead_parents_lease(cluster, node):
    parent = cluster.worker(
        node,
        """
        import os, tpucache

        def compile():
            if os.fork() == 0:
                print("forked")
            input()

        tpucache.Client().get_or_compile("step", compile)
        """,
    )
    assert parent.read_line() == "forked"
    (waiter,) = ask(cluster, [node], "step")
    keep_waiting([waiter])

    parent.signal(signal.SIGKILL)  # It alone. The child goes with the cluster.

    waiter.expect_compile(timeout=2)
