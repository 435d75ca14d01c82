"""The fingerprint table: its lookups beside Valkey, its registrations beside etcd."""

import os
from collections.abc import Iterator
from pathlib import Path

from harness import REPOSITORY, Cluster

from .peers import Etcd, Valkey
from .row import Benchmark, Peer, Row, TimesFaster
from .timing import Sample, interleaved, seconds_per_call
from .workers import WORKERS, ask_all
from .writes import Write, etcd_put, fresh_numbers, registration

PROCESSES = 4
THREADS = 16


def lookup(scratch: Path) -> Iterator[Row]:
    """`fingerprints.lookup` of a 32-byte value on a follower of three nodes, with Valkey set up as
    for `hit`. Every call goes to the node. A miss is also confirmed with the leader. The median of
    30 turns of 500 calls.
    """
    with Cluster() as cluster:
        cluster.start(3)
        table, peer = cluster.voters()[-1].client().fingerprints, Valkey(cluster)
        value = os.urandom(32)
        table.register_key(1, 1)
        table.register_value(1, value)
        peer.client.set("1", value)
        assert table.lookup(1) == peer.client.get("1") == value
        hit, miss, theirs = interleaved(
            seconds_per_call(lambda: table.lookup(1), 500),
            seconds_per_call(lambda: table.lookup(2), 500),
            seconds_per_call(lambda: peer.client.get("1"), 500),
            turns=30,
        )
    beside = Peer(f"{peer.name} GET", theirs)
    yield Row("a fingerprint lookup", hit, "seconds", beside, TimesFaster(1))
    yield Row("a lookup that misses", miss, "seconds")


def register(scratch: Path) -> Iterator[Row]:
    """One writer and three nodes, or three etcd members through grpcio. Both sync their logs to the
    same disk. `register_key` and `register_value` alternate, and each counts as one write, so a
    whole pair takes two. The median of 15 turns of 100 writes.
    """

    def sample(write: Write) -> Sample:
        numbers = fresh_numbers()
        return seconds_per_call(lambda: write(next(numbers)), 100)

    with Cluster() as cluster:
        cluster.start(3)
        etcd = Etcd(cluster)
        places = zip(("the leader", "a follower"), cluster.voters(), etcd.members(), strict=False)
        for place, node, member in places:
            ours, theirs = interleaved(
                sample(registration(node.addr)), sample(etcd_put(member)), turns=15
            )
            peer = Peer(f"{etcd.name} put", theirs)
            yield Row(f"a registration at {place}", ours, "seconds", peer, TimesFaster(1))


def throughput(scratch: Path) -> Iterator[Row]:
    """The writes of `register`, from 4 processes of 16 threads for either side, sent all to the
    leader or spread over the three. The writers share the cores with the servers, and grpcio costs
    them more than tpucache's client, so tpucache is also measured through grpcio over TCP. The
    median of 5 turns of 1 s.
    """

    def sample(write: str, addresses: list[str]) -> Sample:
        order = f"{write} {THREADS} 1 {','.join(addresses)}"
        return lambda: sum(map(float, ask_all(writers, order)))

    with Cluster() as cluster:
        cluster.start(3)
        etcd = Etcd(cluster)
        paths = {"PYTHONPATH": f"{REPOSITORY}:{REPOSITORY / 'tests'}"}
        writers = [cluster.worker(None, WORKERS / "writer.py", env=paths) for _ in range(PROCESSES)]
        for place, count in (("at the leader", 1), ("on all three nodes", 3)):
            nodes = cluster.voters()[:count]
            ours, through_grpcio, theirs = interleaved(
                sample("registration", [node.addr for node in nodes]),
                sample("grpcio_registration", [node.tcp_addr for node in nodes]),
                sample("etcd_put", etcd.members()[:count]),
                turns=5,
            )
            peer = Peer(f"{etcd.name} put", theirs)
            what = f"registrations by {PROCESSES * THREADS} writers {place}"
            yield Row(what, ours, "per second", peer, TimesFaster(1))
            yield Row("the same through grpcio", through_grpcio, "per second", peer, TimesFaster(1))


BENCHMARKS: dict[str, Benchmark] = {
    "lookup": lookup,
    "register": register,
    "throughput": throughput,
}
