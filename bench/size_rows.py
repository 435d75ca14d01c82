"""Huge programs: the time that they take, and the memory that they cost a node."""

import contextlib
import filecmp
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import Cluster, Process

from .cpu_entry import cpu_entry
from .peers import Valkey
from .row import Benchmark, Peer, Row, Under, WithinTimes
from .timing import in_turns, medians, seconds_of


def big_programs(scratch: Path) -> Iterator[Row]:
    """A CPU executable is repeated up to each size. It is `put` on one of three nodes, second copy
    included, and the node that is left without it calls `view`, over loopback. Memory is the
    highest `RssAnon` of any node, sampled every 5 ms. Each size has a cluster of its own. Linear is
    taken as within 12 times, and flat as within 1.5. The median of 3 turns.
    """
    executable = cpu_entry().executable

    def spread(size: int) -> tuple[float, float, float]:
        value = (executable * (size // len(executable) + 1))[:size]
        with Cluster() as cluster:
            nodes = cluster.start(3)
            with _anonymous_memory([node.process for node in nodes]) as memory:
                put = seconds_of(lambda: nodes[0].client().put("key", value))
                (reader,) = (node.client() for node in nodes if not node.blob_files())
                fetch = seconds_of(lambda: reader.view("key"))
            assert reader.get("key") == value
        return put, fetch, max(memory)

    sizes = (functools.partial(spread, size) for size in (10**8, 10**9))
    small, big = map(medians, in_turns(*sizes, turns=3))
    put, fetch, memory = (Peer("100 MB", figure) for figure in small)
    yield Row("put of 1 GB", big[0], "seconds", put, WithinTimes(12))
    yield Row("fetch of 1 GB from a peer", big[1], "seconds", fetch, WithinTimes(12))
    yield Row("a node's peak memory meanwhile", big[2], "bytes", memory, WithinTimes(1.5))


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


BENCHMARKS: dict[str, Benchmark] = {"big-programs": big_programs, "memory": memory}
