"""A glance rules an entry out only where that is safe."""

from concurrent.futures import ThreadPoolExecutor

import grpc

import tpucache
from harness import free_address, wait_until
from tpucache._native import PluginLine


def key(number):
    return f"jit_step-{number:064x}"


def test_it_tells_of_the_keys_and_of_a_note_across_the_function(node):
    for number in range(10):
        node.client().put(key(number), b"", notes={"from": str(number)})
    line = PluginLine(node.client(), "job")

    listed, values, _ = line.glance([key(10)], "from")
    assert (listed, sorted(values)) == (False, list("0123456789"))
    assert line.glance([key(10), key(0)], "") == (True, [], False)


def test_of_more_values_than_fit_it_gives_the_latest(node):
    for number in range(6):
        node.client().put(key(number), b"", notes={"from": str(number) * 60_000})

    _, values, _ = PluginLine(node.client(), "job").glance([key(10)], "from")

    assert [value[0] for value in values] == ["5", "4", "3"]


def test_it_rules_nothing_out_beside_an_object_store(cluster, tmp_path):
    line = PluginLine(cluster.add("--object-store", tmp_path.as_uri()).client(), "job")

    wait_until(lambda: line.glance([key(0)], "") == (True, [], False), "the store is attached")


def test_a_node_that_lacks_the_call_rules_nothing_out():
    address, older = free_address(), grpc.server(ThreadPoolExecutor(1))
    older.add_insecure_port(address)
    older.start()
    try:
        assert PluginLine(tpucache.Client(address), "job").glance([key(0)], "") == (True, [], False)
    finally:
        older.stop(None)
