"""1,024 hosts, played by `bench/crowd/`: around the real fetch planner, and the real leader."""

import functools
import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import REPOSITORY, Cluster
from harness.fan_out import FanOut

from .fan_out_rows import BLOB_BYTES, HOSTS, MEGABITS, beside_one_download
from .row import Benchmark, Near, Never, Peer, Row, Unit
from .timing import interleaved, seconds_per_call

FEW, MANY = 102, 1024
IDLE_SECONDS = 5

LEADER_ROWS: dict[str, tuple[str, Unit]] = {
    "join": ("1,024 uplinks open at once", "seconds"),
    "one_miss": ("one of them asks for a missing key", "seconds"),
    "misses": ("all ask for a missing key", "seconds"),
    "sources": ("all ask where to fetch a blob", "seconds"),
    "barrier": ("all meet at a barrier", "seconds"),
    "put": ("a put, which all are sent", "seconds"),
    "cpu": ("the leader's CPU while they idle", "cores"),
    "memory": ("the leader's peak memory", "bytes"),
}


def simulation(scratch: Path) -> Iterator[Row]:
    """The real leader of `core/` directs simulated hosts, which all ask at once. A host sends one
    whole chunk at a time, at the speed that nginx reaches on the links of `fan-out`. Nothing else
    takes time, and nothing is fitted. The first row checks that against a new measurement, the
    median of 3 turns.
    """
    program = crowd_program()
    with Cluster() as cluster:
        hosts, value = FanOut(cluster, HOSTS, MEGABITS), os.urandom(BLOB_BYTES)
        one, (measured,) = beside_one_download(
            cluster, hosts, value, lambda: hosts.fetch(value), turns=3
        )
    speed = BLOB_BYTES / one.figure

    def simulated(count: int, size: int) -> float:
        options = (f"--hosts={count}", f"--blob-bytes={size}", f"--bytes-per-second={speed}")
        output = subprocess.check_output([program, "simulate", *options], timeout=300)
        return float(json.loads(output)["seconds"])

    what, peer = "simulated: 16 hosts, 42 MB", Peer("measured", measured)
    yield Row(what, simulated(HOSTS + 1, BLOB_BYTES), "seconds", peer, Near(0.15))
    for count, size in ((FEW, BLOB_BYTES), (MANY, BLOB_BYTES), (MANY, 10 * BLOB_BYTES)):
        what = f"simulated: {count:,} hosts, {size // 10**6} MB"
        yield Row(what, simulated(count, size), "seconds", Peer("one download", size / speed))


def uplinks(scratch: Path) -> Iterator[Row]:
    """The leader of three real nodes is measured. One thread on the same cores plays the other
    hosts, each with two real connections over loopback, without TLS: it pings, asks and takes the
    catalog as a mirror does, but stores nothing. Where all ask, the last answer counts. The times
    of answers are medians of 5 turns.
    """
    blob = scratch / "blob"
    blob.write_bytes(os.urandom(BLOB_BYTES))
    few, many = _leader_with(FEW, blob), _leader_with(MANY, blob)
    for name, (what, unit) in LEADER_ROWS.items():
        yield Row(what, many[name], unit, Peer(f"{FEW} uplinks", few[name]))
    yield Row(
        "connections that broke meanwhile", few["broken"] + many["broken"], "count", must=Never()
    )


def _leader_with(hosts: int, blob: Path) -> dict[str, float]:
    program = crowd_program()
    with Cluster() as cluster:
        cluster.start(3, "--stable")
        leader = cluster.leader()
        cache = leader.client()
        cache.put("blob", blob.read_bytes())
        options = ("--leader", leader.peer_addr, "--hosts", hosts, "--blob", blob)
        command = ("prlimit", f"--nofile={4 * MANY}", program, "uplinks", *options)
        crowd = cluster.spawn("crowd", *command, piped=True)
        assert crowd.popen.stdout
        report = crowd.popen.stdout.readline()
        assert report, crowd.log()

        (put,) = interleaved(
            seconds_per_call(lambda: cache.put(os.urandom(8).hex(), os.urandom(6000)), 20), turns=5
        )
        before = leader.process.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        cpu = (leader.process.cpu_seconds() - before) / IDLE_SECONDS
        memory, broken = leader.process.memory("VmHWM"), len(crowd.log().splitlines())
        assert broken or len(leader.members()) == 3 + hosts
        return {**json.loads(report), "put": put, "cpu": cpu, "memory": memory, "broken": broken}


@functools.cache
def crowd_program() -> Path:
    build = ("cargo", "build", "--quiet", "--release", "--locked", "--package", "tpucache-crowd")
    subprocess.run(build, cwd=REPOSITORY, check=True)
    return REPOSITORY / "target" / "release" / "tpucache-crowd"


BENCHMARKS: dict[str, Benchmark] = {"simulation": simulation, "uplinks": uplinks}
