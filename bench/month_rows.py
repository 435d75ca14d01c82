"""A month of a shared cluster whose stores are full, as `bench/crowd/` simulates it."""

import contextlib
import functools
import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Cluster, in_parallel, program
from jobs.records import send_report
from tpucache import ResourceExhausted

from .crowd_rows import crowd_program
from .row import Benchmark, Near, Peer, Row, Under, WithinTimes

SEEDS = range(1, 6)
STABLE, SLICE_HOSTS, HOSTS = 3, 2, 15


def month(scratch: Path) -> Iterator[Row]:
    """Simulated, on a made-up workload. Three stable nodes and six slices of two hosts have equal
    stores. Twelve jobs begin each day, live for 6 hours to 30 days, and restart every 2 hours to
    every week. A daily sweep, whose trials share a job's name, uses 20 to 80 programs once. Each
    slice is preempted every two days, half of the time without warning. Programs have 1 to 500 MB,
    and compile in 2 s to 20 minutes. The working set is the programs that are wanted again, and
    time is lost when one is compiled again. The real leader and the real appraisals of `core/`
    decide, and transfers take no time. *Spares first* evicts spare copies and then last ones, by
    their last use on the host. The central LRU and the store that knows the future have the same
    total size, and are never preempted. The latter evicts what saves least for each byte and
    second. The mean of seeds 1 to 5; the rules' constants were tuned on others.
    """
    for percent in (10, 25, 50):
        reports = [_simulate(seed=seed, capacity=percent / 100) for seed in SEEDS]
        lost, moved = (_means(reports, figure) for figure in ("lost_seconds", "moved_bytes"))
        ours, lru = lost["tpucache"], lost["central_lru"]
        halfway = Under((lru + lost["clairvoyant"]) / 2)
        what = f"simulated: compile time lost, with room for {percent}%"
        yield Row(what, ours, "seconds", Peer("one central LRU", lru), WithinTimes(1), halfway)
        yield Row("the same", ours, "seconds", Peer("spares first", lost["spares_first"]))
        yield Row("the same", ours, "seconds", Peer("knowing the future", lost["clairvoyant"]))
        for name, policy in (("one central LRU", "central_lru"), ("spares first", "spares_first")):
            yield Row("bytes moved", moved["tpucache"], "bytes", Peer(name, moved[policy]))


def month_for_real(scratch: Path) -> Iterator[Row]:
    """Fifteen real nodes replay a week of seed 1 at 50%, with programs a thousandth the size, and
    with no pause between events. The simulation is then given the same events in the same time.
    """
    options = {"seed": 1, "capacity": 0.5, "days": 7, "shrink": 1000}
    planned = _simulate("--trace", **options)
    with Cluster() as cluster:
        for host in range(HOSTS):
            kind = ("--failure-domain", f"slice-{(host - STABLE) // SLICE_HOSTS}")
            cluster.add(
                "--capacity", planned["host_capacity"], *(["--stable"] if host < STABLE else kind)
            )
        cluster.settle()
        start = time.monotonic()
        lost = _replay(cluster, **planned["trace"])
        speed_up = options["days"] * 86_400 / (time.monotonic() - start)
    simulated = _simulate(f"--speed-up={speed_up}", **options)
    peer = Peer("simulated", simulated["tpucache"]["lost_seconds"])
    yield Row("compile time lost on real nodes", lost, "seconds", peer, Near(0.25))
    peer = Peer("simulated: one central LRU", simulated["central_lru"]["lost_seconds"])
    yield Row("the same", lost, "seconds", peer)


def _replay(cluster: Cluster, programs: list[dict[str, Any]], events: list[Any]) -> float:
    clients = functools.cache(lambda host: cluster.nodes[host].client())
    compiled, lost = set[int](), 0.0
    for _, event in events:
        if event["kind"] == "preempt":
            nodes = [cluster.nodes[host] for host in event["hosts"]]
            in_parallel(lambda node, warned=event["warned"]: node.stop() if warned else 0, nodes)
            in_parallel(lambda node: node.start(), [node.wipe() for node in nodes])
            clients.cache_clear()
            continue
        job, known = str(event["job"]), len(compiled) + lost
        for number in event["programs"]:
            size, seconds = programs[number]["size"], programs[number]["compile_seconds"]
            for cache in map(clients, event["hosts"]):
                if cache.get(key := str(number)) is None:
                    notes = {"compile_seconds": str(seconds), "job": job}
                    with contextlib.suppress(ResourceExhausted):  # It is larger than a store.
                        cache.put(key, program(key, size), notes=notes, wait=False)
                    lost += seconds if number in compiled else 0
                    compiled.add(number)
        process = {"compiles": int(len(compiled) + lost > known)}
        send_report(cluster.nodes[event["hosts"][0]], job, [], process=process)
    return lost


def _means(reports: list[Any], figure: str) -> dict[str, float]:
    policies = ("tpucache", "spares_first", "central_lru", "clairvoyant")
    return {each: sum(it[each][figure] for it in reports) / len(reports) for each in policies}


def _simulate(*flags: str, **options: float) -> Any:
    arguments = [*flags, *(f"--{name}={value}" for name, value in options.items())]
    return json.loads(subprocess.check_output([crowd_program(), "month", *arguments], timeout=600))


BENCHMARKS: dict[str, Benchmark] = {"month": month, "month-for-real": month_for_real}
