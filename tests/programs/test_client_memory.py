"""The client's own LRU of programs, and its sharing of fetches.

The LRU does not see removals. So once an entry is removed, a lookup tells whether it is in there.
"""

import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MIB, in_parallel, program
from tpucache import Client, NotFound

SIZE = 100_000


def remembered(node, cache, keys):
    """Those of the keys that `cache` can still look up when the node no longer has them."""
    found = []
    for key in keys:
        assert node.client().remove(key)
        with contextlib.suppress(NotFound):
            assert cache.lookup(f"{key}:0").executable == program(key, SIZE)
            found.append(key)
    return "".join(found)


@pytest.mark.parametrize(
    ("memory_limit", "lookups", "kept"),
    [
        pytest.param(0, "abcd", "", id="off by default"),
        pytest.param(5 * SIZE, "abcd", "abcd", id="all that fits stays"),
        pytest.param(3 * SIZE + SIZE // 2, "abcad", "acd", id="the least recently used goes"),
        pytest.param(SIZE // 2, "abcd", "d", id="the newest stays though it is too big"),
    ],
)
def test_the_lru_is_bounded_by_bytes(node, memory_limit, lookups, kept):
    cache = Client(node.addr, memory_limit=memory_limit)
    for key in "abcd":
        cache.put(key, program(key, SIZE))

    for key in lookups:
        cache.lookup(f"{key}:0")

    assert remembered(node, cache, "abcd") == kept


def test_empty_answers_and_uids_are_remembered_each_with_its_target(node):
    cache = Client(node.addr, memory_limit=MIB)
    uid = cache.put("step", b"program").uid
    assert cache.lookup("step:0", "sharding") is None
    assert cache.lookup_uid(uid, 0).executable == b"program"

    node.client().remove("step")

    assert cache.lookup("step:0", "sharding") is None
    assert cache.lookup_uid(uid, 0).executable == b"program"
    with pytest.raises(NotFound):
        cache.lookup("step:0", "unsharding")


def test_errors_are_not_remembered(node):
    cache = Client(node.addr, memory_limit=MIB)
    with pytest.raises(NotFound):
        cache.lookup("step:0")

    node.client().put("step", b"program")

    assert cache.lookup("step:0").executable == b"program"


def test_simultaneous_lookups_of_one_program_share_a_fetch(node):
    executable = program("large", 16 * MIB)
    node.client().put("step", executable)
    start = threading.Barrier(8, timeout=30)

    def lookup(_):
        start.wait()
        return cache.lookup("step:0").executable

    with counting_relay(node.tcp_addr) as (address, sizes):
        cache = Client(address, memory_limit=32 * MIB)
        assert all(found == executable for found in in_parallel(lookup, range(8)))

    assert len(executable) < sum(sizes) < 2 * len(executable)


def test_a_stalled_lookup_holds_up_no_other(cluster):
    leader, mirror = cluster.start(2)
    cache = Client(mirror.addr, memory_limit=MIB)
    cache.put("here", b"program")
    leader.freeze()

    with ThreadPoolExecutor() as pool:
        miss = pool.submit(cache.lookup, "unknown:0")  # Only the leader can confirm a miss.
        with pytest.raises(TimeoutError):
            miss.result(0.3)

        assert cache.lookup("here:0").executable == b"program"

        assert not miss.done()
        leader.thaw()


@contextlib.contextmanager
def counting_relay(address):
    """Yields another address for `address`, and the sizes of all that passes through it."""
    host, port = address.split(":")
    sizes = []

    def copy(source, sink):
        with contextlib.suppress(OSError), source:
            while data := source.recv(MIB):
                sizes.append(len(data))
                sink.sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection((host, int(port)))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    with socket.create_server((host, 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"{host}:{listener.getsockname()[1]}", sizes
        listener.shutdown(socket.SHUT_RDWR)
