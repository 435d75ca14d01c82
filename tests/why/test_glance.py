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
    line = PluginLine(node.client())

    assert line.glance([key(10)], "from") == (False, list("0123456789"))
    assert line.glance([key(10), key(0)], "") == (True, [])


def test_it_rules_nothing_out_beside_an_object_store(cluster, tmp_path):
    line = PluginLine(cluster.add("--object-store", tmp_path.as_uri()).client())

    wait_until(lambda: line.glance([key(0)], "") == (True, []), "the store is attached")


def test_a_node_that_lacks_the_call_rules_nothing_out():
    address, older = free_address(), grpc.server(ThreadPoolExecutor(1))
    older.add_insecure_port(address)
    older.start()
    try:
        assert PluginLine(tpucache.Client(address)).glance([key(0)], "") == (True, [])
    finally:
        older.stop(None)
