"""Waiters, uploads and queues are bounded, and a crowd within the bounds is served."""

import re
import time

import pytest

from harness import MIB, in_parallel, program, rpc, wait_until
from limits.bystander import check_served
from limits.wire import framed
from tpucache import Client

RESOURCE_EXHAUSTED = 8


@pytest.mark.heavy
@pytest.mark.timeout(1800)
def test_waiters_are_bounded_and_neither_their_wait_nor_their_going_holds_others_up(capped, dial):
    (node,) = capped(memory=2560 * MIB)
    claim = framed(rpc.messages().ClaimRequest(start={"key": {"prefix": "contended"}}))
    connections = [dial(node.tcp_addr) for _ in range(2)]

    def more_claims():
        batch = [connections[number % 2].call("Claim", claim) for number in range(1500)]
        wait_until(lambda: all(call.received or call.ended for call in batch), "all have heard")
        return batch

    calls = more_claims()
    while not calls[-1].ended:
        assert len(calls) < 120_000, "the node takes waiters without end"
        calls += more_claims()

    ((code, words),) = {(call.code, call.details) for call in calls if call.ended}
    assert code == RESOURCE_EXHAUSTED
    assert sum(not call.ended for call in calls) == int(re.search(r"\d+", words)[0]) >= 65_536
    check_served(node)

    for connection in connections:
        connection.close()
    check_served(node)
    assert "lost the leader" not in node.log()


def test_more_uploads_and_downloads_than_turns_all_succeed(capped):
    (node,) = capped(memory=384 * MIB)
    cache = Client(node.tcp_addr)

    def round_trip(number):
        value = program(f"{number}", 200_000)
        return cache.put(f"{number}", value).created and cache.get(f"{number}") == value

    assert all(in_parallel(round_trip, range(400), 400))


def test_nothing_queues_up_for_a_node_that_is_frozen(cluster, capped):
    """Twice as many bytes as the cap pass through the log while a voter and a mirror sleep."""
    memory, notes = 128 * MIB, {"filler": "x" * 65_000}
    capped(count=4, memory=memory)
    (leader, _, voter), (mirror,) = cluster.voters(), cluster.mirrors()
    cache = leader.client()
    for sleeper in (voter, mirror):
        sleeper.freeze()

    def churn(number):
        cache.put(f"{number}", b"", wait=False, notes=notes)
        cache.remove(f"{number}")
        # The log keeps what a call to a sleeper may need until that call times out, which is a few
        # seconds' worth. So the rate must not depend on the machine.
        time.sleep(0.04)

    in_parallel(churn, range(2 * memory // 65_000), 8)

    for sleeper in (voter, mirror):
        sleeper.thaw()
    cluster.check_whole()
