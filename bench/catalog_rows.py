"""A catalog of 100,000 entries beside one of 10,000: hits, restarts, new mirrors and memory."""

import contextlib
import hashlib
import random
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import outside
import tpucache
from harness import REPOSITORY, Cluster, Node, in_parallel, wait_until

from .row import Benchmark, Peer, Row, Under, WithinTimes
from .timing import interleaved, seconds_per_call

FEW, MANY = 10_000, 100_000
WRITERS = 32


class Filled:
    """Three nodes with `count` entries. A follower holds all the blobs."""

    def __init__(self, cluster: Cluster, count: int, notes: dict[str, str]) -> None:
        self._cluster, self._notes = cluster, notes
        self._executable = outside.tpu_executable().read_bytes()[:6000]
        self._keys = [f"jit_train_step-{_digest(number)}" for number in range(count)]
        cluster.start(2, "--capacity", "1KB")
        (self._holder,) = cluster.start(1)
        self._cache = self._holder.client()
        in_parallel(self._put, self._keys, WRITERS)
        self._peaks = [node.process.memory("VmHWM") for node in cluster.nodes]

    def _value(self, key: str) -> bytes:
        return key.encode() + self._executable

    def _put(self, key: str) -> None:
        notes = self._notes and {**self._notes, "key.program": key[-12:]}
        assert self._cache.put(key, self._value(key), notes=notes).created

    def hit(self) -> None:
        assert self._cache.get(random.choice(self._keys))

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
    """Two clusters of three nodes take turns. Each entry has its own 6 KB and a key like JAX's.
    One follower holds them all, and the other nodes are too small for copies. Hits are on random
    keys, and as fast is taken as within 1.1 times. That follower after kill -9, and an empty
    mirror, are timed from their start until they are ready and serve the newest entry: the median
    of 3 turns. Memory is the highest that any node's resident set has ever been.
    """
    return _beside_a_tenth("entries", {})


def jax_entries(scratch: Path) -> Iterator[Row]:
    """As `entries`, but each also has the notes that the plugin writes for the GPT step."""
    return _beside_a_tenth("entries with JAX's notes", _notes_of_the_plugin())


def _beside_a_tenth(kind: str, notes: dict[str, str]) -> Iterator[Row]:
    with Cluster() as small, Cluster() as big:
        few, many = Filled(small, FEW, notes), Filled(big, MANY, notes)
        hits = (seconds_per_call(each.hit, 1000) for each in (many, few))
        rows = [
            (f"a local hit among 100,000 {kind}", interleaved(*hits, turns=30), WithinTimes(1.1)),
            ("a restart is ready", interleaved(many.restart, few.restart, turns=3), Under(3)),
            ("so is a new mirror", interleaved(many.new_mirror, few.new_mirror, turns=3), Under(5)),
        ]
        for what, (ours, tenth), must in rows:
            yield Row(what, ours, "seconds", Peer("10,000 entries", tenth), must)
        peer = Peer("10,000 entries", few.peak_memory())
        yield Row("a node's peak memory", many.peak_memory(), "bytes", peer, Under(200e6))


def _notes_of_the_plugin() -> dict[str, str]:
    with Cluster() as cluster:
        (node,) = cluster.start(1)
        env = {"JAX_PLATFORMS": "cpu", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
        cluster.worker(node, REPOSITORY / "workload/warm_start.py", "tiny", env=env).finish(300)
        (key,) = node.keys("jit_train_step-")
        found = node.client().find(key)
        assert found
        return found.notes


def _digest(number: int) -> str:
    return hashlib.sha256(number.to_bytes(8)).hexdigest()


BENCHMARKS: dict[str, Benchmark] = {"entries": entries, "jax-entries": jax_entries}
