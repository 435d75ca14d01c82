"""A job restarts on empty hosts, whose nodes fetch its programs while it imports and traces."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import outside
from bucket.backed import await_followed
from bucket.s3 import ACCESS_KEY, BUCKET, REGION, SECRET_KEY
from harness import BINARY, Cluster, Node, in_parallel
from harness.fan_out import host_of
from harness.process import Argument, Variables

from .peers import jax_with_zstd
from .row import Benchmark, Peer, Row, TimesFaster, WithinTimes
from .timing import in_turns, medians
from .workers import WORKERS

JOB = outside.WORKLOAD / "thirty.py"


def prefetch(scratch: Path) -> Iterator[Row]:
    """Links have 200 Mbit/s, and 10 ms lie between a host and the three stable nodes. Four hosts
    each run `tests/workload/thirty.py`, with JAX's threshold at 0. Its 30 programs hold tables of
    random numbers, and come to about 30 MB. The hosts' nodes have been wiped, or else have just
    served the same job. The job's time is that of the slowest whole process, and its wait is the
    longest that any spent in JAX's lookups, less XLA's loading. Plain JAX reads SeaweedFS, on one
    of the stable hosts, through s3fs. The four jobs share two cores, so none loads ahead. That also
    stretches their imports, which leaves more time to fetch. The median of 5 turns.
    """
    outside.seaweedfs()  # The host that runs it could not install it.
    (probe := scratch / "probe").write_bytes(b"")
    env = {**jax_with_zstd(), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    env["TPUCACHE_LOAD_AHEAD"] = 0
    with Cluster() as cluster:
        stable = cluster.start(3, "--stable", on_hosts=True)[0]
        hosts = cluster.start(4, on_hosts=True)
        server = cluster.worker(
            stable, WORKERS / "s3_server.py", host_of(stable).ip, probe, env=env
        )
        on_s3 = {**env, **_plain_jax_on_s3(server.read_line(timeout=300), env)}

        def run(nodes: list[Node], env: Variables) -> tuple[float, float]:
            start, jobs = time.perf_counter(), [cluster.worker(it, JOB, env=env) for it in nodes]
            waits = [float(job.read_line(timeout=600)) for job in jobs]
            seconds = time.perf_counter() - start
            in_parallel(lambda job: job.finish(), jobs)
            return seconds, max(waits)

        def on_empty_hosts(**more: int) -> tuple[float, float]:
            in_parallel(lambda node: node.stop(), hosts)
            in_parallel(cluster.replace, hosts)
            return run(hosts, {**env, **more})

        def all_local() -> tuple[float, float]:
            in_parallel(lambda node: node.cli("prefetch", "--job", JOB.name), hosts)
            return run(hosts, env)

        run([stable], env)
        run([stable], on_s3)
        for node in cluster.nodes:
            host_of(node).set_link(200)
        for node in hosts:
            host_of(node).set_delay(0.005)
        unguessed = lambda: on_empty_hosts(TPUCACHE_PREFETCH=0)  # noqa: E731
        samples = in_turns(on_empty_hosts, all_local, unguessed, lambda: run(hosts, on_s3), turns=5)
        server.write_line()
        server.finish()
    (seconds, wait), local, without, s3 = map(medians, samples)
    what, peer = "four empty hosts restart a job of 30 programs", Peer("all is local", local[0])
    yield Row(what, seconds, "seconds", peer, WithinTimes(1.1), WithinTimes(1.02))
    what, peer = "the time that it waits for programs", Peer("JAX's cache on SeaweedFS", s3[1])
    yield Row(what, wait, "seconds", peer, TimesFaster(5), TimesFaster(20))
    yield Row("the same", wait, "seconds", Peer("`TPUCACHE_PREFETCH=0`", without[1]))
    yield Row("the same", wait, "seconds", Peer("all is local", local[1]))


def empty_machine(scratch: Path) -> Iterator[Row]:
    """The job of `prefetch`, under `run --object-store` with a new data directory each time.
    SeaweedFS is 20 ms away, there and back, on a link of 1 Gbit/s. Besides the job's programs it
    has 20,000 small entries, which JAX's own folder there has not. Nothing is loaded ahead, as on
    a TPU. The median of 5 turns.
    """
    outside.seaweedfs()
    (probe := scratch / "probe").write_bytes(b"")
    env = {**jax_with_zstd(), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    with Cluster() as cluster:
        (far,) = cluster.start(1, on_hosts=True)
        server = cluster.worker(far, WORKERS / "s3_server.py", host_of(far).ip, probe, env=env)
        on_s3 = {**env, **_plain_jax_on_s3(server.read_line(timeout=300), env)}
        keys = {name: it for name, it in on_s3.items() if name.startswith(("AWS_", "NO_"))}
        ours = {**env, **keys, "AWS_ALLOW_HTTP": "true", "AWS_REGION": REGION}
        ours["TPUCACHE_LOAD_AHEAD"] = 0
        store, machine = ("--object-store", f"s3://{BUCKET}/tpucache"), cluster.network.add_host()
        filler = cluster.add(*store, env=ours, host=machine, join=[])
        cache = filler.client()
        in_parallel(lambda it: cache.put(f"other-{it}", b"%d" % it, wait=False), range(20_000), 32)
        await_followed(filler, timeout=1200)
        filler.stop()

        def run(env: Variables, *wrapper: Argument) -> tuple[float, float]:
            start, command = time.perf_counter(), (*wrapper, sys.executable, JOB)
            job = cluster.spawn("job", *command, env=env, enter=machine.enter)
            assert job.wait(600) == 0, job.log()
            return time.perf_counter() - start, float(job.log().split()[-1])

        def on_an_empty_machine() -> tuple[float, float]:
            empty = tempfile.mkdtemp(dir=scratch)
            return run(ours, BINARY, "run", "--data-dir", empty, *store, "--")

        on_an_empty_machine(), run(on_s3)
        machine.set_link(1000)
        machine.set_delay(0.01)
        (seconds, wait), s3 = map(
            medians, in_turns(on_an_empty_machine, lambda: run(on_s3), turns=5)
        )
        server.write_line()
        server.finish()
    what, peer = "an empty machine waits for 30 programs", Peer("JAX's cache on SeaweedFS", s3[1])
    yield Row(what, wait, "seconds", peer, TimesFaster(3), TimesFaster(10))
    yield Row("its whole command", seconds, "seconds", Peer(peer.name, s3[0]))


def _plain_jax_on_s3(url: str, env: Variables) -> Variables:
    environment = outside.pip_environment("s3-for-jax", "etils[epath]", "s3fs").parents[1]
    (packages,) = environment.glob("lib/python3*/site-packages")
    return {
        "PYTHONPATH": f"{packages}{os.pathsep}{env['PYTHONPATH']}",
        "TPUCACHE_DISABLE": 1,
        "JAX_COMPILATION_CACHE_DIR": f"s3://{BUCKET}/jax",
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "*",
    }


BENCHMARKS: dict[str, Benchmark] = {"prefetch": prefetch}
ALONE: dict[str, Benchmark] = {"empty-machine": empty_machine}
