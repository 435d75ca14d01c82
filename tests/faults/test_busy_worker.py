"""A worker that is hard on its client: it holds the GIL, runs many threads, or forks among them."""

import threading

from harness import MIB, in_parallel, program, wait_until
from harness.asker import ask, keep_waiting

HOLDS_THE_GIL = """
import ctypes, tpucache

def compile():
    print("compiling")
    input()
    assert ctypes.PyDLL(None).sleep(60) == 0  # PyDLL keeps the GIL for the length of a call.
    return b"worth the wait"

print(tpucache.Client().get_or_compile("step", compile).decode())
"""

FORKS_AMONG_THREADS = """
import os, signal, threading, tpucache

cache, done = tpucache.Client(), threading.Event()
cache.put("parent", b"parent")

def keep_calling():
    while not done.is_set():
        assert cache.get("parent") == b"parent" and cache.get("missing") is None

threads = [threading.Thread(target=keep_calling) for _ in range(4)]
for thread in threads:
    thread.start()
statuses = set()
for key in map(str, range(30)):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        right = cache.get_or_compile(key, key.encode) == cache.get(key) == key.encode()
        os._exit(0 if right else 1)
    statuses.add(os.waitpid(child, 0)[1])
print(statuses, all(thread.is_alive() for thread in threads))
done.set()
"""


def test_a_compile_that_holds_the_gil_for_a_minute_keeps_its_lease(cluster):
    nodes = cluster.start(2)
    holder = cluster.worker(nodes[1], HOLDS_THE_GIL)
    assert holder.read_line() == "compiling"
    waiters = ask(cluster, nodes, "step")

    holder.write_line()

    keep_waiting(waiters, seconds=55)
    assert holder.finish() == ["worth the wait"]
    assert [waiter.result() for waiter in waiters] == ["worth the wait"] * 2


def test_a_child_that_is_forked_while_other_threads_are_in_calls_has_a_working_client(
    cluster, node
):
    assert cluster.worker(node, FORKS_AMONG_THREADS).finish() == ["{0} True"]


def test_two_hundred_threads_of_one_client_each_get_their_own_bytes_through_a_restart(node):
    cache, restarted = node.client(), threading.Event()
    values = {str(number): program(str(number), number * MIB // 1000) for number in range(200)}

    def ask_through_the_restart(key):
        def is_right():
            return cache.get_or_compile(key, lambda: values[key]) == values[key]

        assert is_right()
        while not restarted.wait(0.2):
            assert is_right()
        cache.put(key, values[key])
        assert cache.view(key) == values[key]

    def restart():
        try:
            wait_until(lambda: len(node.blob_files()) > 50, "the threads are at work")
            node.restart()
        finally:
            restarted.set()

    threading.Thread(target=restart).start()
    in_parallel(ask_through_the_restart, values, threads=len(values))

    assert node.keys() == sorted(values)
    assert node.log().count(" ready ") == 2
