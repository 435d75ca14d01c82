"""A catalog of 100,000 entries beside one of 10,000: hits, restarts, new mirrors and memory."""

import contextlib
import hashlib
import random
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import tpucache
from harness import Cluster, Node, in_parallel, wait_until

from .cpu_entry import cpu_entry
from .row import Benchmark, Peer, Row, Under, WithinTimes
from .timing import Sample, interleaved, seconds_per_call

FEW, MANY = 10_000, 100_000
IN_USE = 2_000
WRITERS = 32


class Filled:
    """Three nodes with `count` entries. A follower holds all the blobs."""

    def __init__(self, cluster: Cluster, count: int, notes: dict[str, str]) -> None:
        self._cluster, self._notes = cluster, notes
        self._executable = cpu_entry().executable[:6000]
        self._keys = [f"jit_train_step-{_digest(number)}" for number in range(count)]
        cluster.start(2, "--capacity", "1KB")
        (self._holder,) = cluster.start(1)
        self._cache = self._holder.client()
        in_parallel(self._put, self._keys, WRITERS)
        self._peaks = [node.process.memory("VmHWM") for node in cluster.nodes]

    def _value(self, key: str) -> bytes:
        return key.encode() + self._executable

    def _put(self, key: str) -> None:
        notes = self._notes and _varied(self._notes, key)
        assert self._cache.put(key, self._value(key), notes=notes).created

    def hits(self, among: int | None = None) -> Sample:
        """Times hits on random keys, or among so many of them."""
        keys = random.sample(self._keys, among) if among else self._keys

        def hit() -> None:
            assert self._cache.get(random.choice(keys))

        return seconds_per_call(hit, 1000)

    def restart(self) -> float:
        self._holder.kill()
        return self._seconds_until_it_serves(self._holder)

    def new_mirror(self) -> float:
        mirror = self._cluster.define("--capacity", "10KB")
        seconds = self._seconds_until_it_serves(mirror)
        assert mirror.status()["entries"] == len(self._keys)
        mirror.kill()
        return seconds

    def peak_memory(self) -> int:
        return max(*self._peaks, *(node.process.memory("VmHWM") for node in self._cluster.running))

    def delete(self) -> None:
        """A disk that discards each file as it goes takes minutes over them, one by one."""
        for node in self._cluster.nodes:
            node.kill()
        in_parallel(shutil.rmtree, list(self._cluster.directory.glob("*/blobs/*")))

    def _seconds_until_it_serves(self, node: Node) -> float:
        def serves() -> bool:
            with contextlib.suppress(tpucache.Unavailable):
                return node.answers("/readyz") and node.client().get(key) == self._value(key)
            return False

        key, start = self._keys[-1], time.perf_counter()
        node.start(wait=False)
        wait_until(serves, f"{node} serves the newest entry", timeout=120, poll=0.01)
        seconds = time.perf_counter() - start
        self._peaks.append(node.process.memory("VmHWM"))
        return seconds


def entries(scratch: Path) -> Iterator[Row]:
    """Two clusters of three nodes take turns. Each entry has a key like JAX's, and its own 6 KB
    from a CPU executable. One follower holds them all, and the other nodes are too small for
    copies. Hits are on random keys, so that the larger store also has ten times the files for the
    kernel to keep in memory; and then on 2,000 keys of either. As fast is taken as within 1.1
    times. That follower after kill -9, and an empty mirror, are timed from their start until they
    are ready and serve the newest entry: the median of 3 turns. Memory is the highest that any
    node's resident set has ever been.
    """
    return _beside_a_tenth("entries", {})


def jax_entries(scratch: Path) -> Iterator[Row]:
    """As `entries`, but each also has the notes that the plugin writes for the GPT step. Every
    entry has its own program and compile time, and one of 1,000 lists of arguments.
    """
    return _beside_a_tenth("entries with JAX's notes", cpu_entry().notes)


def _beside_a_tenth(kind: str, notes: dict[str, str]) -> Iterator[Row]:
    with Cluster() as small, Cluster() as big:
        few, many = Filled(small, FEW, notes), Filled(big, MANY, notes)
        on_any = interleaved(many.hits(), few.hits(), turns=30)
        on_some = interleaved(many.hits(IN_USE), few.hits(IN_USE), turns=30)
        rows = [
            (f"a local hit among 100,000 {kind}", on_any, WithinTimes(1.1)),
            (f"the same, with {IN_USE:,} of them in use", on_some, WithinTimes(1.1)),
            ("a restart is ready", interleaved(many.restart, few.restart, turns=3), Under(3)),
            ("so is a new mirror", interleaved(many.new_mirror, few.new_mirror, turns=3), Under(5)),
        ]
        for what, (ours, tenth), must in rows:
            yield Row(what, ours, "seconds", Peer("10,000 entries", tenth), must)
        peer = Peer("10,000 entries", few.peak_memory())
        yield Row("a node's peak memory", many.peak_memory(), "bytes", peer, Under(200e6))


def _varied(notes: dict[str, str], key: str) -> dict[str, str]:
    number = int(key[-12:], 16)
    return {
        **notes,
        "key.program": key[-12:],
        "key.arguments": f"{notes['key.arguments']}\ni32[{number % 1000}]=0",
        "compile_seconds": f"{number % 1_000_000 / 1000:.3f}",
    }


def _digest(number: int) -> str:
    return hashlib.sha256(number.to_bytes(8)).hexdigest()


BENCHMARKS: dict[str, Benchmark] = {"entries": entries, "jax-entries": jax_entries}
