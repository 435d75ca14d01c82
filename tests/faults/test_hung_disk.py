"""A disk that hangs or crawls costs a job at most 10 s, holds up nobody else, and is shown."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MIB, blob_of, delayed, holders, program, unreadable, wait_until, within
from jax_plugin.processes import compiles

pytestmark = pytest.mark.system

HELD = program("held", MIB)
ALL_CHANGES = "fsync,fdatasync,rename,renameat,renameat2,unlink,unlinkat,pwrite64"

each_role = pytest.mark.parametrize("role", ["leader", "voter", "mirror"])


@pytest.fixture
def nodes(cluster, role):
    """The node whose disk is to fail, which holds a value, and a healthy one."""
    cluster.start(4)
    leader, voter, healthy = cluster.voters()
    victim = {"leader": leader, "voter": voter, "mirror": cluster.mirrors()[0]}[role]
    victim.client().put("held", HELD)
    return victim, healthy


def compile_some(node, count=8):
    cache = node.client()
    for key in map(str, range(count)):
        assert cache.get_or_compile(key, lambda key=key: program(key, MIB)) == program(key, MIB)
    assert cache.get("held") == HELD


@each_role
@pytest.mark.parametrize("calls", ["fsync,fdatasync", ALL_CHANGES], ids=["syncs", "all changes"])
def test_a_job_goes_on_and_the_node_is_shown_as_down_until_its_disk_is_back(cluster, nodes, calls):
    victim, healthy = nodes

    with delayed(victim.process, calls):
        with within(10):
            compile_some(victim)
        wait_until(lambda: victim.http("/readyz")[0] == 503, "it is not ready")
        assert "disk hangs" in victim.cli("status").text
        wait_until(lambda: victim.name not in healthy.members(), "it counts as down")
        assert healthy.client().put("later", program("later")).durable

    victim.wait_ready()
    cluster.check_whole()


@each_role
def test_its_lease_passes_to_a_waiter_on_a_healthy_node(nodes):
    victim, healthy = nodes
    compiling, may_finish = threading.Event(), threading.Event()

    def compile_when_told():
        compiling.set()
        may_finish.wait(60)
        return program("step")

    with ThreadPoolExecutor() as pool:
        holder = pool.submit(victim.client().get_or_compile, "step", compile_when_told)
        assert compiling.wait(10)
        waiter = pool.submit(healthy.client().get_or_compile, "step", lambda: program("step"))
        with delayed(victim.process), within(10):
            may_finish.set()
            assert holder.result(60) == waiter.result(60) == program("step")


@pytest.mark.parametrize("role", ["mirror"])
def test_a_crawling_disk_is_named_and_takes_no_second_copies(cluster, nodes):
    victim, healthy = nodes

    with delayed(victim.process, by="2s"):
        with within(10):
            compile_some(victim)

        def is_named():
            healthy.client().put("traffic", b"")
            healthy.client().remove("traffic")
            return f"over a second each on {victim.name}" in healthy.cli("doctor", expect=None).text

        wait_until(is_named, "doctor names it")
        values = [program(f"copy {number}") for number in range(12)]
        with within(10):
            assert all(healthy.client().put(it.hex()[:8], it).durable for it in values)
        assert not any(holders([victim], value) for value in values)


@pytest.mark.parametrize("role", ["mirror"])
def test_a_jax_job_loses_ten_seconds_at_most(jax, nodes):
    job = """
        import time
        input()
        started = time.monotonic()
        for number in range(6):
            assert int(probe.lower(number).compile()(probe.X)) == 8 + number
        probe.say(time.monotonic() - started)
    """
    worker = jax.start(nodes[0], job)

    with delayed(nodes[0].process):
        worker.write_line()
        *said, seconds = worker.finish(30)

    assert len(compiles(said)) == 6
    assert float(seconds) < 10


def test_a_worker_whose_reads_hang_compiles(cluster, node):
    job = """
        import tpucache
        cache = tpucache.Client()
        input()
        for key in "abcd":
            print(len(cache.get_or_compile(key, lambda: b"compiled")))
    """
    files = []
    for key in "abcd":
        node.client().put(key, program(key, MIB))
        files.append(blob_of(node, program(key, MIB)))
    worker = cluster.worker(node, job)

    with unreadable(worker, *files) as tracer, within(10):
        worker.write_line()
        assert [worker.read_line() for _ in files] == ["8"] * 4

    assert worker.log().count("disk hangs") == 1
    assert tracer.log().count("preadv2(") == tracer.log().count("RWF_NOWAIT") > 0
