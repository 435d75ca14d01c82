"""Big programs fetched over slowed links, beside nginx and beside an S3 server."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import outside
from harness import Cluster
from harness.fan_out import FanOut, host_of

from .peers import Nginx, jax_with_zstd
from .row import Benchmark, Peer, Row, TimesFaster
from .stand_in import GPT2_BYTES, machine_code
from .timing import interleaved
from .workers import WORKERS, ask_all


def empty_slice(scratch: Path) -> Iterator[Row]:
    """Links have 200 Mbit/s. Two of three stable nodes hold the stand-in of 137 MB. A worker on
    each of 8 more hosts gets its own copy and hashes it, as the JAX plugin does before loading. Or
    it gets JAX's zstd file with boto3 from SeaweedFS, on one of the stable hosts, and JAX
    decompresses it. The figure is the slowest host's. The median of 3 turns. Slow as the links
    are, the cores are tpucache's limit here: they fill 1.1 GB of files and as much of copies.
    """
    file, executable = scratch / "executable", machine_code(GPT2_BYTES)
    file.write_bytes(executable)
    outside.seaweedfs()  # The host that runs it could not install it.

    def from_s3() -> float:
        slowest = max(map(float, ask_all(readers, "get")))
        assert set(ask_all(readers, "hash")) == {hashlib.sha256(executable).hexdigest()}
        return slowest

    with Cluster() as cluster:
        hosts, env = FanOut(cluster, 8, megabits=200, keepers=3), jax_with_zstd()
        arguments = (WORKERS / "s3_server.py", host_of(hosts.origin).ip, file)
        server = cluster.worker(hosts.origin, *arguments, env=env)
        url = server.read_line(timeout=300)
        readers = [
            cluster.worker(node, WORKERS / "s3_reader.py", url, env=env) for node in hosts.fetchers
        ]
        assert {reader.read_line(timeout=300) for reader in readers} == {"ready"}
        ours, mapped, theirs = interleaved(
            lambda: hosts.fetch_from_keepers("load", executable),
            lambda: hosts.fetch_from_keepers("view", executable),
            from_s3,
            turns=3,
        )
        server.write_line()
        server.finish()
    what = f"an empty slice of 8 hosts gets {len(executable) / 1e6:.0f} MB, ready to load"
    peer = Peer("JAX's file from SeaweedFS", theirs)
    yield Row(what, ours, "seconds", peer, TimesFaster(3), TimesFaster(6))
    yield Row("the same, mapped with `view` and not copied", mapped, "seconds", peer)


def peer_hit(scratch: Path) -> Iterator[Row]:
    """Links have 1 Gbit/s. A node that lacks the blob, which two of three others hold, is asked to
    `get` it. nginx runs on one of those hosts, and curl writes a file without syncing it. For the
    second row, nginx has a copy that was gzipped beforehand. The median of 9 turns.
    """
    executable = machine_code()
    with Cluster() as cluster:
        hosts = FanOut(cluster, 1, megabits=1000, keepers=3)
        nginx = Nginx(cluster, host_of(hosts.origin), executable, gzipped=True)
        reader = [host_of(node) for node in hosts.fetchers]
        ours, plain, gzipped = interleaved(
            lambda: hosts.fetch_from_keepers("get", executable),
            lambda: nginx.download(reader),
            lambda: nginx.download(reader, "--compressed"),
            turns=9,
        )
    what, curl = "hit on a peer, 42 MB", f"curl from {nginx.name}"
    yield Row(what, ours, "seconds", Peer(curl, plain), TimesFaster(2), TimesFaster(4))
    yield Row(what, ours, "seconds", Peer("the same with `gzip_static`", gzipped))


BENCHMARKS: dict[str, Benchmark] = {"empty-slice": empty_slice, "peer-hit": peer_hit}
