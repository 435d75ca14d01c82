"""A node that can dial out, but cannot be dialled, counts as down whatever its role."""

import time

import pytest

import tpucache
from harness import program, wait_until, within

pytestmark = pytest.mark.system


def writes(node, key):
    try:
        node.client().put(key, program(key))
    except tpucache.Unavailable:
        return False
    return True


@pytest.mark.parametrize("seat", [0, 1, -1], ids=["leader", "voter", "mirror"])
def test_writes_resume_without_it_and_it_returns_with_its_port(cluster, seat):
    cluster.start(5, on_hosts=True)
    victim = [*cluster.voters(), *cluster.mirrors()][seat]
    healthy = [node for node in cluster.nodes if node is not victim]

    victim.host.close_port(victim.peer_addr)

    with within(15):
        for node in healthy:
            wait_until(lambda node=node: writes(node, node.name), f"{node.name} writes")
    wait_until(lambda: victim.name not in healthy[0].members(), "it counts as down")
    wait_until(lambda: victim.name not in healthy[0].status()["voters"], "it has no vote")
    cluster.check_whole(healthy)
    victim.host.ignore([])
    cluster.check_whole()


def test_a_workers_idle_connection_does_not_fail_its_first_call_after_a_partition(cluster):
    node, elsewhere = cluster.start(2, on_hosts=True)
    node.client().put("step", b"value")
    job = """
        import sys, tpucache
        cache = tpucache.Client()
        for _ in sys.stdin:
            print(cache.get("step").decode())
    """
    worker = cluster.worker(elsewhere, job, env={"TPUCACHE_ADDR": node.tcp_addr})
    worker.write_line()
    assert worker.read_line() == "value"

    node.host.ignore([elsewhere.host])
    time.sleep(17)  # TCP's next retransmission is then ten seconds away.
    node.host.ignore([])

    worker.write_line()
    assert worker.read_line() == "value"
