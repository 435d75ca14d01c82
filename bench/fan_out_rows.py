"""Fifteen hosts that fetch one blob over slowed links, beside downloads from nginx."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

from harness import Cluster
from harness.fan_out import FanOut, host_of

from .peers import Nginx
from .row import Benchmark, Never, Peer, Row, Under, WithinTimes
from .timing import Sample, interleaved

HOSTS = 15
MEGABITS = 100
BLOB_BYTES = 42_000_000


def fan_out(scratch: Path) -> Iterator[Row]:
    """Links have 100 Mbit/s. The leader of 16 nodes has the only copy of 42 MB of random bytes, and
    a worker on each of the other hosts calls `view`. The figure is the longest that any of them
    waits. With a lease, the clock starts before the holder's `put`. nginx runs on the leader's
    host, with `sendfile`, and curl on one other. The median of 3 turns.
    """
    with Cluster() as cluster:
        hosts, value = FanOut(cluster, HOSTS, MEGABITS), os.urandom(BLOB_BYTES)
        ways = {
            "15 hosts ask at once": lambda: hosts.fetch(value),
            "they ask 0.1 s apart": lambda: hosts.fetch(value, apart=0.1),
            "they all wait on one lease": lambda: hosts.wait_on_lease(value),
        }
        peer, figures = beside_one_download(cluster, hosts, value, *ways.values(), turns=3)
        for what, seconds in zip(ways, figures, strict=True):
            yield Row(what, seconds, "seconds", peer, WithinTimes(1.5), WithinTimes(1.1))
        yield Row("leader elections meanwhile", hosts.elections, "count", must=Never())


def fan_out_faults(scratch: Path) -> Iterator[Row]:
    """As `fan-out`, but the first host to have forwarded a quarter of the blob fails. Its node is
    killed; or its cable is pulled too, so that nobody is told; or its link is slowed to 2 Mbit/s.
    The other 14 are timed, and must finish. One turn.
    """
    with Cluster() as cluster:
        hosts, value = FanOut(cluster, HOSTS, MEGABITS), os.urandom(BLOB_BYTES)
        faults = {
            "a forwarding node is killed": hosts.crash,
            "a forwarding host vanishes": hosts.vanish,
            "a forwarding host crawls": hosts.crawl,
        }
        ways = [functools.partial(hosts.fetch_despite, fault, value) for fault in faults.values()]
        peer, figures = beside_one_download(cluster, hosts, value, *ways, turns=1)
        for what, seconds in zip(faults, figures, strict=True):
            yield Row(what, seconds, "seconds", peer, Under(30))
        yield Row("leader elections meanwhile", hosts.elections, "count", must=Never())


def central_store(scratch: Path) -> Iterator[Row]:
    """No tpucache: the 15 hosts of `fan-out` all download the blob from nginx. One turn."""
    with Cluster() as cluster:
        server, *clients = hosts = [cluster.network.add_host() for _ in range(HOSTS + 1)]
        for host in hosts:
            host.set_link(MEGABITS)
        nginx = Nginx(cluster, server, os.urandom(BLOB_BYTES))
        peer = Peer(f"one download from {nginx.name}", nginx.download(clients[:1]))
        yield Row("without tpucache: all 15 ask nginx", nginx.download(clients), "seconds", peer)


def beside_one_download(
    cluster: Cluster, hosts: FanOut, value: bytes, *ways: Sample, turns: int
) -> tuple[Peer, list[float]]:
    """One host's download of the value from nginx, and the median of each way."""
    nginx = Nginx(cluster, host_of(hosts.origin), value)
    one, *figures = interleaved(
        lambda: nginx.download([host_of(hosts.fetchers[0])]), *ways, turns=turns
    )
    return Peer(f"one download from {nginx.name}", one), figures


BENCHMARKS: dict[str, Benchmark] = {
    "fan-out": fan_out,
    "fan-out-faults": fan_out_faults,
    "central-store": central_store,
}
