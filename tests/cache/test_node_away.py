"""A client whose node is missing, restarted or frozen is never in the job's way."""

import signal
import socket
from functools import partial

import pytest

import tpucache
from harness import MIB, all_raise, free_address, in_parallel, within
from harness.asker import ask, keep_waiting


def fails_or_compiles(clients):
    """Every call of each client ends in time, and only `get_or_compile` succeeds."""

    def compiles(cache):
        with within(10):
            assert cache.get_or_compile("key", lambda: b"compiled") == b"compiled"

    def fails(cache):
        put = partial(cache.put, value=bytes(8 * MIB))
        calls = [partial(call, "key") for call in [cache.get, cache.view, cache.remove, put]]
        all_raise(tpucache.Unavailable, *calls)

    checks = [partial(check, cache) for check in [compiles, fails] for cache in clients]
    in_parallel(lambda check: check(), checks)


def test_creating_a_client_connects_to_nothing():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(0.3)
        _cache = tpucache.Client(f"127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(TimeoutError):
            listener.accept()


def test_without_a_node_get_or_compile_warns_and_compiles(cluster, caplog):
    addresses = [f"unix://{cluster.directory}/nobody.sock", free_address()]

    fails_or_compiles([tpucache.Client(address) for address in addresses])

    for address in addresses:
        assert address in caplog.text


@pytest.mark.timeout(60)
def test_a_frozen_node_holds_nobody_up_and_is_used_again_when_it_thaws(node):
    connected = [tpucache.Client(address) for address in [node.addr, node.tcp_addr]]
    fresh = [tpucache.Client(address) for address in [node.addr, node.tcp_addr]]
    for cache in connected:
        cache.put("earlier", b"value")
        assert cache.get("earlier") == b"value"

    node.freeze()
    fails_or_compiles(connected + fresh)
    node.thaw()

    for cache in connected + fresh:
        assert cache.get("earlier") == b"value"


def test_a_client_reconnects_to_a_restarted_node(node):
    clients = [tpucache.Client(address) for address in [node.addr, node.tcp_addr]]
    clients[0].put("key", b"value")
    assert [cache.get("key") for cache in clients] == [b"value"] * 2

    node.restart()

    assert [cache.get("key") for cache in clients] == [b"value"] * 2
    assert [cache.put("later", b"value").created for cache in clients] == [True, False]


def test_the_compiler_and_its_waiter_get_a_value_though_their_node_dies(cluster, node):
    (compiler,) = ask(cluster, [node], "step")
    compiler.expect_compile()
    (waiter,) = ask(cluster, [node], "step")
    keep_waiting([waiter])

    node.kill()

    compiler.finish_compile()
    waiter.expect_compile(timeout=10)
    waiter.finish_compile()
    assert [compiler.result(), waiter.result()] == [compiler.own_value, waiter.own_value]


def test_a_call_to_a_frozen_node_releases_the_gil_and_answers_ctrl_c(cluster, node):
    node.client().put("key", b"value")
    worker = cluster.worker(
        node,
        """
        import threading, tpucache

        cache = tpucache.Client()
        print(cache.get("key").decode())
        input()
        threading.Timer(0.2, print, ["another thread runs"]).start()
        try:
            cache.get("key")
        except KeyboardInterrupt:
            print("interrupted")
        """,
    )
    assert worker.read_line() == "value"
    node.freeze()
    worker.write_line()

    assert worker.read_line(timeout=2) == "another thread runs"
    worker.signal(signal.SIGINT)
    assert worker.read_line(timeout=1) == "interrupted"
