"""Programs on links as real hosts have them, with delay and TLS, beside curl from nginx."""

import os
import resource
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from blake3 import blake3

from harness import Cluster, Node, in_parallel, wait_until
from harness.fan_out import FanOut, host_of

from .fan_out_rows import BLOB_BYTES, HOSTS, MEGABITS
from .peers import Nginx
from .row import Benchmark, Peer, Row, WithinTimes
from .timing import interleaved, seconds_of

# Time for the kernel to forget the speed of an idle connection, as it does between real fetches.
IDLE_SECONDS = 1


def far_hit(scratch: Path) -> Iterator[Row]:
    """Links have 1 Gbit/s and TLS. The reader's link is delayed, so the leader is as far away as
    the two holders. A worker calls `view` for 48 MB of random bytes. The node has fetched from
    these holders before, and its connections have been idle for a second; curl opens a new one, and
    does not sync its file. The median of 5 turns.
    """
    for milliseconds in (2, 60):
        peer, ours = _far_hit(milliseconds)
        what = f"48 MB over a round trip of {milliseconds} ms"
        yield Row(what, ours, "seconds", peer, WithinTimes(1.2), WithinTimes(1))


def _far_hit(milliseconds: int) -> tuple[Peer, float]:
    with Cluster() as cluster:
        value, credentials = os.urandom(48_000_000), cluster.credentials()
        hosts = FanOut(cluster, 1, megabits=1000, keepers=3, credentials=credentials)
        nginx = Nginx(cluster, host_of(hosts.origin), value, credentials=credentials)
        reader = host_of(hosts.fetchers[0])
        reader.set_delay(milliseconds / 2000)

        def fetch() -> float:
            time.sleep(IDLE_SECONDS)
            return hosts.fetch_from_keepers("view", value)

        ours, theirs = interleaved(fetch, lambda: nginx.download([reader]), turns=5)
    return Peer(f"curl from {nginx.name}", theirs), ours


def far_fan_out(scratch: Path) -> Iterator[Row]:
    """As `fan-out`, with TLS, and with 2 ms from any host to any other. The median of 3 turns."""
    with Cluster() as cluster:
        value, credentials = os.urandom(BLOB_BYTES), cluster.credentials()
        hosts = FanOut(cluster, HOSTS, MEGABITS, credentials=credentials)
        nginx = Nginx(cluster, host_of(hosts.origin), value, credentials=credentials)
        for node in cluster.nodes:
            host_of(node).set_delay(0.001)
        reader = [host_of(hosts.fetchers[0])]
        ours, one = interleaved(lambda: hosts.fetch(value), lambda: nginx.download(reader), turns=3)
    peer = Peer(f"one download from {nginx.name}", one)
    yield Row("15 hosts fetch 42 MB", ours, "seconds", peer, WithinTimes(1.3), WithinTimes(1.1))


def far_programs(scratch: Path) -> Iterator[Row]:
    """Links have 1 Gbit/s and TLS, and the round trip is 2 ms. A worker on an empty host calls
    `view` for 100 programs of 400 KB of random bytes, from 16 threads or from one. curl gets the
    same 40 MB as one file. The median of 5 turns.
    """
    with Cluster() as cluster:
        credentials = cluster.credentials()
        values = {f"program/{number}": os.urandom(400_000) for number in range(100)}
        hosts = FanOut(cluster, 1, megabits=1000, keepers=3, credentials=credentials)
        archive, (reader,) = b"".join(values.values()), hosts.fetchers
        nginx = Nginx(cluster, host_of(hosts.origin), archive, credentials=credentials)
        host_of(reader).set_delay(0.001)
        writer, cache = hosts.origin.client(), reader.client()

        def fetch(threads: int) -> float:
            for key, value in values.items():
                writer.put(key, value)
            time.sleep(IDLE_SECONDS)
            seconds = seconds_of(lambda: in_parallel(cache.view, values, threads))
            assert all(cache.get(key) == value for key, value in values.items())
            _clear(hosts.origin, "program/", cluster)
            return seconds

        many, one, theirs = interleaved(
            lambda: fetch(16), lambda: fetch(1), lambda: nginx.download([host_of(reader)]), turns=5
        )
    peer, targets = Peer("one archive from nginx", theirs), (WithinTimes(1.5), WithinTimes(1))
    yield Row("100 programs of 400 KB, 16 at a time", many, "seconds", peer, *targets)
    yield Row("the same, one after another", one, "seconds", peer, *targets)


def transfer_cpu(scratch: Path) -> Iterator[Row]:
    """An unshaped link with TLS. One of two nodes has 1 GB of random bytes, and the other joins,
    fetches and syncs them. The figure is the user and system time of both. The peer's is that of
    nginx and curl, of one BLAKE3 pass over curl's file, and of its sync. The median of 3 turns.
    """
    with Cluster() as cluster:
        value, credentials = os.urandom(10**9), cluster.credentials()
        (holder,) = cluster.start(1, on_hosts=True, credentials=credentials)
        reader = cluster.define(host=cluster.network.add_host(), credentials=credentials)
        nginx = Nginx(cluster, host_of(holder), value, credentials=credentials)
        holder.client().put("program", value)
        digest = blake3(value).digest()

        def copy() -> float:
            before = holder.process.cpu_seconds()
            reader.start()
            wait_until(lambda: holder.members()[holder.name]["last_copies"] == 0, "copied", poll=1)
            seconds = holder.process.cpu_seconds() - before + reader.process.cpu_seconds()
            reader.wipe()
            return seconds

        def download() -> float:
            before, file = _cpu_seconds() + nginx.process.cpu_seconds(), scratch / "program"
            subprocess.run(nginx.curl(host_of(reader), file), check=True, timeout=300)
            assert blake3().update_mmap(file).digest() == digest
            with file.open() as written:
                os.fsync(written)
            seconds = _cpu_seconds() + nginx.process.cpu_seconds() - before
            file.unlink()
            return seconds

        ours, theirs = interleaved(copy, download, turns=3)
    peer = Peer(f"curl from {nginx.name}, hashed and synced", theirs)
    yield Row("CPU time for 1 GB", ours, "seconds", peer, WithinTimes(1.3), WithinTimes(1))


def _clear(node: Node, prefix: str, cluster: Cluster) -> None:
    node.cli("rm", "--prefix", prefix)
    wait_until(lambda: not any(each.blob_files() for each in cluster.nodes), "the blobs are gone")


def _cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(use.ru_utime + use.ru_stime for use in uses)


BENCHMARKS: dict[str, Benchmark] = {
    "far-hit": far_hit,
    "far-fan-out": far_fan_out,
    "far-programs": far_programs,
    "transfer-cpu": transfer_cpu,
}
