"""Hits and puts on one host, beside Valkey and beside JAX's cache directory."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path

import tpucache
from harness import Cluster

from .cpu_entry import cpu_entry
from .peers import Valkey, jax_with_zstd
from .row import Benchmark, Peer, Row, TimesFaster, WithinTimes
from .stand_in import machine_code
from .timing import interleaved, seconds_per_call
from .workers import WORKERS, sample_of

PAGE_BYTES = 4096


def hit(scratch: Path) -> Iterator[Row]:
    """`Client.get` of a CPU executable's first 6 KB on one of three nodes, over its socket and with
    no client-side LRU. Valkey is on a Unix socket too, with one connection and the libvalkey
    parser. The median of 30 turns, each the mean of 1,000 calls.
    """
    with Cluster() as cluster:
        cache, peer = _both_holding(cluster, cpu_entry().executable[:6000])
        ours, theirs = interleaved(
            seconds_per_call(lambda: cache.get("key"), 1_000),
            seconds_per_call(lambda: peer.client.get("key"), 1_000),
            turns=30,
        )
    beside = Peer(f"{peer.name} GET", theirs)
    yield Row("local hit, 6 KB", ours, "seconds", beside, TimesFaster(1), TimesFaster(2))


def team_hit(scratch: Path) -> Iterator[Row]:
    """As `hit`, on lone nodes that ask for tokens. One has 100 teams with 20 entries each, and the
    other has all those entries and no teams file. The median of 30 turns of 1,000 calls.
    """
    teams = {f"team-{number}": {"tokens": [f"token-{number}"]} for number in range(100)}
    (teams_file := scratch / "teams.yaml").write_text(json.dumps({"teams": teams}))
    (token_file := scratch / "token").write_text("token-50")
    value = cpu_entry().executable[:6000]
    with Cluster() as cluster:
        shared = cluster.add("--teams-file", teams_file)
        plain = cluster.add("--token-file", token_file, join=[])
        caches = [tpucache.Client(node.addr, "token-50") for node in (shared, plain)]
        for team in range(100):
            for cache in (tpucache.Client(shared.addr, f"token-{team}"), caches[1]):
                for key in (f"{team}/{number}" for number in range(20)):
                    cache.put(key, key.encode() + value)
        assert caches[0].get("50/7") == caches[1].get("50/7") and not caches[0].get("49/7")
        hits = (seconds_per_call(functools.partial(it.get, "50/7"), 1_000) for it in caches)
        ours, theirs = interleaved(*hits, turns=30)
    peer = Peer("no teams", theirs)
    yield Row("local hit, 6 KB, among 100 teams", ours, "seconds", peer, WithinTimes(1.05))


def view(scratch: Path) -> Iterator[Row]:
    """`Client.view`, a read of one byte in every 4 KiB, and the unmapping. The file is in the page
    cache, as Valkey's value is in memory. The median of 15 turns of 3 calls.
    """

    def touch_every_page() -> bytes:
        mapped = cache.view("key")
        assert mapped is not None
        with mapped:
            return mapped[::PAGE_BYTES].tobytes()

    with Cluster() as cluster:
        value = machine_code()
        cache, peer = _both_holding(cluster, value)
        assert touch_every_page() == value[::PAGE_BYTES]
        ours, theirs = interleaved(
            seconds_per_call(touch_every_page, 3),
            seconds_per_call(lambda: peer.client.get("key"), 3),
            turns=15,
        )
    beside = Peer(f"{peer.name} GET", theirs)
    what = "local hit, 42 MB, `view`, every page touched"
    yield Row(what, ours, "seconds", beside, TimesFaster(10), TimesFaster(50))


def get_and_put(scratch: Path) -> Iterator[Row]:
    """One process uses a single node, and JAX's own code for its cache directory, with zstd, on the
    same disk. Reads come from the page cache. Every put has new bytes; tpucache syncs them, and
    JAX does not. One copy is `bytes(bytearray)`. The median of 15 turns.
    """
    file = scratch / "executable"
    file.write_bytes(machine_code())
    with Cluster() as cluster:
        (node,) = cluster.start(1)
        arguments = (WORKERS / "one_host.py", file, scratch / "directory")
        worker = cluster.worker(node, *arguments, env=jax_with_zstd())
        ways = ("get", "read_file", "copy", "put", "write_file")
        get, read, copy, put, write = interleaved(
            *(sample_of(worker, way) for way in ways), turns=15
        )
    what, directory = "local hit, 42 MB, `get`", "JAX's cache directory"
    yield Row(what, get, "seconds", Peer(directory, read), TimesFaster(2))
    yield Row(what, get, "seconds", Peer("one copy", copy), goal=WithinTimes(1))
    what = "put, 42 MB, one node"
    yield Row(what, put, "seconds", Peer(directory, write), TimesFaster(1), TimesFaster(3))


def _both_holding(cluster: Cluster, value: bytes) -> tuple[tpucache.Client, Valkey]:
    cache, peer = cluster.start(3)[-1].client(), Valkey(cluster)
    cache.put("key", value)
    peer.client.set("key", value)
    assert cache.get("key") == peer.client.get("key") == value
    return cache, peer


BENCHMARKS: dict[str, Benchmark] = {
    "hit": hit,
    "team-hit": team_hit,
    "view": view,
    "get-and-put": get_and_put,
}
