"""Local hits, and the node's memory under a huge value, beside Valkey."""

import contextlib
import filecmp
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import tpucache
from harness import Cluster, Process

from .peers import Valkey
from .row import Benchmark, Peer, Row, TimesFaster, Under
from .timing import interleaved, seconds_per_call

PAGE_BYTES = 4096


def hit(scratch: Path) -> Iterator[Row]:
    """`Client.get` of 6 KB on one of three nodes, over its socket and with no client-side LRU.
    Valkey is on a Unix socket too, with one connection and the libvalkey parser. The median of 30
    turns, each the mean of 1,000 calls.
    """
    with Cluster() as cluster:
        cache, peer = _both_holding(cluster, os.urandom(6_000))
        ours, theirs = interleaved(
            seconds_per_call(lambda: cache.get("key"), 1_000),
            seconds_per_call(lambda: peer.client.get("key"), 1_000),
            turns=30,
        )
    yield Row("`get` of 6 KB", ours, "seconds", Peer(f"{peer.name} GET", theirs), TimesFaster(1))


def view(scratch: Path) -> Iterator[Row]:
    """`Client.view` of 42 MB, a read of one byte in every 4 KiB, and the unmapping. The file is in
    the page cache, as Valkey's value is in memory. `get` copies the bytes, as GET does. The median
    of 15 turns of 3 calls.
    """

    def touch_every_page() -> bytes:
        mapped = cache.view("key")
        assert mapped is not None
        with mapped:
            return mapped[::PAGE_BYTES].tobytes()

    with Cluster() as cluster:
        value = os.urandom(42_000_000)
        cache, peer = _both_holding(cluster, value)
        assert touch_every_page() == value[::PAGE_BYTES]
        viewed, copied, theirs = interleaved(
            seconds_per_call(touch_every_page, 3),
            seconds_per_call(lambda: cache.get("key"), 3),
            seconds_per_call(lambda: peer.client.get("key"), 3),
            turns=15,
        )
    beside = Peer(f"{peer.name} GET", theirs)
    yield Row("`view` of 42 MB, every page touched", viewed, "seconds", beside, TimesFaster(10))
    yield Row("`get` of 42 MB", copied, "seconds", beside)


def _both_holding(cluster: Cluster, value: bytes) -> tuple[tpucache.Client, Valkey]:
    cache, peer = cluster.start(3)[-1].client(), Valkey(cluster)
    cache.put("key", value)
    peer.client.set("key", value)
    assert cache.get("key") == peer.client.get("key") == value
    return cache, peer


def memory(scratch: Path) -> Iterator[Row]:
    """1 GiB of random bytes is put on one of three nodes and fetched through each; first over the
    sockets, then another over TCP. The figure is the highest `RssAnon` of any node, sampled every
    5 ms. Valkey, whose job is to hold values in memory, gets one SET and one GET.
    """
    value, fetched = scratch / "value", scratch / "fetched"
    with Cluster() as cluster:
        nodes, peer = cluster.start(3), Valkey(cluster)
        with _anonymous_memory([node.process for node in nodes]) as ours:
            for addresses in ([node.addr for node in nodes], [node.tcp_addr for node in nodes]):
                value.write_bytes(os.urandom(2**30))
                key = addresses[0]
                nodes[0].cli("put", key, value, env={"TPUCACHE_ADDR": addresses[0]}, timeout=300)
                for node, address in zip(nodes, addresses, strict=True):
                    node.cli("get", key, "-o", fetched, env={"TPUCACHE_ADDR": address}, timeout=300)
                    assert filecmp.cmp(value, fetched, shallow=False)
                    fetched.unlink()
        with _anonymous_memory([peer.process]) as theirs:
            peer.client.set("key", value.read_bytes())
            assert peer.client.get("key") == value.read_bytes()
    what = "a node's peak anonymous memory, 1 GiB put and fetched"
    yield Row(what, max(ours), "bytes", Peer(peer.name, max(theirs)), Under(150e6))


@contextlib.contextmanager
def _anonymous_memory(processes: Sequence[Process]) -> Iterator[list[int]]:
    """A list that fills with samples while the block runs."""
    samples: list[int] = []
    done = threading.Event()

    def sample() -> None:
        while not done.wait(0.005):
            samples.extend(process.memory("RssAnon") for process in processes)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


BENCHMARKS: dict[str, Benchmark] = {"hit": hit, "view": view, "memory": memory}
