"""Heartbeats share a link with transfers, and so any queue that the network keeps before it."""

import pytest

from harness import MIB, in_parallel, program
from harness.fan_out import host_of

pytestmark = pytest.mark.system

# Senders that slow down only once a queue overflows.
USE_RENO = "echo reno > /proc/sys/net/ipv4/tcp_congestion_control"


def test_a_leader_that_downloads_from_all_sides_through_a_deep_queue_stays_the_leader(cluster):
    # It is too small for second copies, so it has to fetch every value.
    (leader,) = cluster.start(1, "--capacity", MIB, on_hosts=True)
    values = {}
    for node in cluster.start(4, on_hosts=True):
        host_of(node).run("sh", "-c", USE_RENO)
        node.restart()
        cluster.settle()
        values[node.name] = program(node.name, 12 * MIB)
        node.client().put(node.name, values[node.name])
    assert cluster.leader() is leader
    elections = cluster.elections()
    host_of(leader).throttle("100mbit", latency="1s")

    fetched = in_parallel(lambda key: leader.cli("get", key, "-o", "-").stdout, values)

    assert fetched == list(values.values())
    assert cluster.elections() == elections
    assert "no longer leading" not in leader.log()
