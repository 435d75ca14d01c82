"""The Python calls on one node, over the socket and over TCP."""

import array
import ctypes
import mmap
from pathlib import Path

import numpy
import pytest

import tpucache
from harness import MIB, blob_of, in_parallel, program, wait_until


@pytest.fixture(params=["addr", "tcp_addr"], ids=["socket", "tcp"])
def cache(request, node):
    return tpucache.Client(getattr(node, request.param))


def test_a_missing_key_is_none(cache):
    assert cache.get("missing") is None
    assert cache.view("missing") is None
    assert cache.remove("missing") is False


def test_values_of_any_size_come_back_whole(cache):
    for size in [0, 1, 4096, 64 * 1024 + 1, MIB - 1, MIB, MIB + 1, 9 * MIB]:
        key, value = str(size), program(str(size), size)
        assert cache.put(key, value).created
        got, view = cache.get(key), cache.view(key)
        assert type(got) is bytes and got == value
        assert type(view) is memoryview and view.readonly and view == value
        assert cache.get_or_compile(key, pytest.fail) == value


def test_any_buffer_is_a_value(cache):
    matrix = numpy.arange(12, dtype=numpy.float32).reshape(3, 4)
    mapped = mmap.mmap(-1, 6)
    mapped.write(b"mapped")
    buffers = {
        "bytearray": bytearray(b"mutable"),
        "slice": memoryview(b"0123456789")[2:7],
        "strided": memoryview(b"0123456789")[::2],
        "array": array.array("I", [1, 2, 3]),
        "ctypes": (ctypes.c_uint16 * 2)(1, 2),
        "mmap": mapped,
        "matrix": matrix,
        "transposed": matrix.T,
    }
    for name, buffer in buffers.items():
        expected = memoryview(buffer).tobytes()
        cache.put(name, buffer)
        assert cache.get(name) == expected, name
        assert cache.get_or_compile(f"compiled {name}", lambda b=buffer: b) == expected, name


def test_any_text_is_a_key_and_never_a_path(cluster, node, cache):
    keys = ["../../escaped", str(cluster.directory / "escaped"), "a\0b", "a\nb", " ", "編譯 🚀"]
    keys += ["k" * 4096, "é" * 2048]
    for key in keys:
        cache.put(key, key.encode())

    assert [cache.get(key) for key in keys] == [key.encode() for key in keys]
    assert node.keys() == sorted(keys)
    assert not list(cluster.directory.rglob("escaped"))


def test_the_first_value_stays_until_it_is_removed(cache):
    first = cache.put("key", b"first")
    second = cache.put("key", b"second")
    assert (first.created, second.created, second.uid) == (True, False, first.uid)
    assert cache.get("key") == b"first"

    assert cache.remove("key") is True
    assert cache.get("key") is None

    third = cache.put("key", b"third")
    assert third.created and third.uid != first.uid
    assert cache.get("key") == b"third"


def test_a_put_is_not_durable_without_a_second_node(cache):
    assert cache.put("key", b"value").durable is False


def test_get_or_compile_has_committed_when_it_returns(node, cache):
    assert cache.get_or_compile("key", lambda: b"compiled") == b"compiled"
    assert node.keys() == ["key"]


def test_get_or_compile_raises_what_compile_raises_and_stores_nothing(cache):
    with pytest.raises(ZeroDivisionError):
        cache.get_or_compile("key", lambda: 1 / 0)

    assert cache.get("key") is None
    assert cache.get_or_compile("key", lambda: b"second try") == b"second try"


def test_one_client_serves_many_threads(cache):
    def round_trips(thread):
        for number in range(10):
            key = f"{thread}/{number}"
            cache.put(key, program(key))
            assert cache.get(key) == cache.view(key) == program(key)
            assert cache.remove(key)

    in_parallel(round_trips, range(16))


def test_a_view_maps_the_nodes_own_file_and_outlives_it(node):
    cache, value = node.client(), program("step", 4 * MIB)
    cache.put("step", value)

    view = cache.view("step")

    maps = Path("/proc/self/maps").read_text().splitlines()
    (mapping,) = (line for line in maps if line.endswith(str(blob_of(node, value))))
    assert mapping.split()[1].startswith("r--")
    cache.remove("step")
    wait_until(lambda: not node.blob_files(), "the file is deleted")
    node.kill()
    del cache
    assert view == value


def test_hits_leak_no_descriptors(node):
    cache = node.client()
    cache.put("key", program("key", MIB))

    def descriptors():
        return sum(len(list(Path(f"/proc/{p}/fd").iterdir())) for p in ["self", node.process.pid])

    before = descriptors()
    for _ in range(300):
        assert len(cache.view("key")) == len(cache.get("key")) == MIB
    assert descriptors() < before + 20


FORKING = """
import os, sys, tpucache

cache = tpucache.Client(sys.argv[1])
cache.put("parent", b"parent")
children = []
for key in "abcd":
    if (child := os.fork()) == 0:
        assert cache.get_or_compile(key, key.encode) == key.encode()
        assert all(cache.get(name) == name.encode() for name in [key, "parent"] * 50)
        sys.exit()
    children.append(child)
assert all(cache.get("parent") == b"parent" for _ in range(99))
print([os.waitpid(child, 0)[1] for child in children])
print(b"".join(cache.get(key) for key in "abcd").decode())
"""


@pytest.mark.parametrize("address", ["addr", "tcp_addr"], ids=["socket", "tcp"])
def test_a_client_works_on_both_sides_of_a_fork(cluster, node, address):
    worker = cluster.worker(node, FORKING, getattr(node, address))

    assert worker.finish() == ["[0, 0, 0, 0]", "abcd"]
