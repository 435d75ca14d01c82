"""Hosts on slowed links that fetch one value from another host, and what may befall them."""

import contextlib
import hashlib
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from .cluster import Cluster
from .credentials import Credentials
from .network import Host
from .node import Node
from .waiting import in_parallel, wait_until
from .worker import Worker

CRAWL_MEGABITS = 2
PATIENCE_SECONDS = 120

# Answers `HOW KEY START` with the time at which it had the value, and the next line with the
# value's hash. All hosts share one monotonic clock.
FETCHER = """
import hashlib, sys, time, tpucache

cache = tpucache.Client()
WAYS = {
    "get": cache.get,
    "view": cache.view,
    "load": lambda key: cache.find(key).read(verify=True),
    "wait": lambda key: cache.claim(key, on_wait=lambda holder: print("waiting")),
}
cache.get("a miss, to make the connection")
print("ready")
for line in sys.stdin:
    how, key, start = line.split()
    time.sleep(max(0, float(start) - time.monotonic()))
    value = WAYS[how](key)
    print(time.monotonic())
    input()
    print(hashlib.sha256(value.read() if how == "wait" else value).hexdigest())
    del value
"""

# It befalls a host as its block begins, and is put right as the block ends.
Fault = Callable[[Node], AbstractContextManager[None]]


class FanOut:
    """`keepers` stable hosts, and `count` more with a worker each.

    Values are put on the leader, so that heartbeats and answers share the fullest link. Each way to
    fetch checks every host's bytes, and returns the longest that any host had to wait, in seconds.
    """

    def __init__(
        self,
        cluster: Cluster,
        count: int,
        megabits: int,
        keepers: int = 1,
        credentials: Credentials | None = None,
    ) -> None:
        self._cluster, self._megabits = cluster, megabits
        self._keys = (f"fan-out/{number}" for number in itertools.count())
        cluster.start(keepers, "--stable", on_hosts=True, credentials=credentials)
        self.fetchers = cluster.start(count, on_hosts=True, credentials=credentials)
        self.origin = cluster.leader()
        assert self.origin not in self.fetchers
        self._cache = self.origin.client()
        self._workers: dict[Node, Worker] = {}
        in_parallel(self._start_worker, self.fetchers)
        for node in cluster.nodes:
            host_of(node).set_link(megabits)
        self._earlier_elections = cluster.elections()
        assert self._earlier_elections > 0, "the logs do not show who leads"

    @property
    def elections(self) -> int:
        """How many there have been since the links were slowed."""
        return self._cluster.elections() - self._earlier_elections

    def fetch(self, value: bytes, *, apart: float = 0) -> float:
        """The hosts ask, one every `apart` seconds, as soon as the origin has the only copy."""
        with self._new_key() as key:
            self._cache.put(key, value, wait=False)
            return self._longest_wait(self._ask("view", key, apart), value)

    def fetch_from_keepers(self, how: str, value: bytes) -> float:
        """The hosts ask at once, in one of `WAYS`, for a value that two keepers hold."""
        with self._new_key() as key:
            assert self._cache.put(key, value).durable
            assert not any(node.blob_files() for node in self.fetchers)
            return self._longest_wait(self._ask(how, key), value)

    def wait_on_lease(self, value: bytes) -> float:
        """The hosts wait for the origin's compile. The clock starts before it puts the result."""
        with self._new_key() as key:
            with self._cache.claim(key):
                self._ask("wait", key)
                assert {worker.read_line() for worker in self._workers.values()} == {"waiting"}
                starts = dict.fromkeys(self.fetchers, time.monotonic())
                self._cache.put(key, value, wait=False)
            return self._longest_wait(starts, value)

    def fetch_despite(self, fault: Fault, value: bytes) -> float:
        """The fault befalls the first host to have forwarded a quarter. The others are timed."""
        before = {node: host_of(node).traffic()[1] for node in self.fetchers}

        def forwarder() -> Node | None:
            sent = {node: host_of(node).traffic()[1] - before[node] for node in before}
            return next((node for node in sent if sent[node] > len(value) / 4), None)

        with self._new_key() as key:
            self._cache.put(key, value, wait=False)
            starts = self._ask("view", key)
            victim = wait_until(forwarder, "a host forwards", poll=0.02)
            del starts[victim]
            assert not self._workers[victim].has_spoken, "the fault comes too late"
            with fault(victim):
                seconds = self._longest_wait(starts, value)
                self._workers[victim].kill()
            self._cluster.settle()
            self._start_worker(victim)
            assert victim.client().get(key) == value
            return seconds

    @contextlib.contextmanager
    def crash(self, node: Node) -> Iterator[None]:
        """The node is killed, and its host closes its connections."""
        node.kill()
        yield
        node.start()

    @contextlib.contextmanager
    def vanish(self, node: Node) -> Iterator[None]:
        """The whole host is gone, and its connections fall silent."""
        host_of(node).unplug()
        with self.crash(node):
            yield
            host_of(node).plug_in()

    @contextlib.contextmanager
    def crawl(self, node: Node) -> Iterator[None]:
        host_of(node).set_link(CRAWL_MEGABITS)
        yield
        host_of(node).set_link(self._megabits)

    def _start_worker(self, node: Node) -> None:
        self._workers[node] = self._cluster.worker(node, FETCHER)
        assert self._workers[node].read_line() == "ready"

    @contextlib.contextmanager
    def _new_key(self) -> Iterator[str]:
        """A key that leaves no blob behind, so that the same value can be fetched again."""
        key = next(self._keys)
        yield key
        self._cache.remove(key)
        nodes = self._cluster.nodes
        wait_until(lambda: not any(node.blob_files() for node in nodes), "the blob is gone")

    def _ask(self, how: str, key: str, apart: float = 0) -> dict[Node, float]:
        now = time.monotonic()
        starts = {node: now + place * apart for place, node in enumerate(self.fetchers)}
        for node, start in starts.items():
            self._workers[node].write_line(f"{how} {key} {start}")
        return starts

    def _longest_wait(self, starts: dict[Node, float], value: bytes) -> float:
        workers = {self._workers[node]: start for node, start in starts.items()}
        waits = [float(each.read_line(PATIENCE_SECONDS)) - start for each, start in workers.items()]
        # Only now, or the hashing would take the cores from hosts that still fetch.
        for worker in workers:
            worker.write_line()
        assert {worker.read_line() for worker in workers} == {hashlib.sha256(value).hexdigest()}
        return max(waits)


def host_of(node: Node) -> Host:
    assert node.host, f"{node} has no host of its own"
    return node.host
