"""Waiters, uploads and queues are bounded, and a crowd within the bounds is served."""

import re
import time

import pytest

from harness import MIB, in_parallel, program
from limits.bystander import check_served
from limits.waiters import claim_until_refused
from tpucache import Client, Error

RESOURCE_EXHAUSTED = 8


@pytest.mark.heavy
@pytest.mark.timeout(1800)
def test_waiters_are_bounded_and_neither_their_wait_nor_their_going_holds_others_up(capped, dial):
    (node,) = capped(memory=2560 * MIB)
    connections = [dial(node.tcp_addr) for _ in range(2)]

    calls = claim_until_refused(connections)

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


@pytest.mark.parametrize("address", ["addr", "tcp_addr"])
def test_256_large_puts_at_once_stay_under_200_mib(capped, address):
    (node,) = capped(memory=200 * MIB)
    value = program("crowd", 4_000_000)

    def put(number):
        return Client(getattr(node, address)).put(f"{number}", b"%4d" % number + value).created

    assert all(in_parallel(put, range(256), 256))


def test_512_ranks_with_a_large_result_stay_under_200_mib(capped):
    (node,) = capped(memory=200 * MIB)
    result = program("result", MIB)

    def meet(rank):
        return node.client().rendezvous("crowd", lambda _: result, rank=rank, size=512) == result

    assert all(in_parallel(meet, range(512), 512))


def test_a_limit_on_the_size_of_files_refuses_a_put_and_spares_the_node(cluster):
    node = cluster.define()
    node.rlimits = {"fsize": 8 * MIB}
    cache = node.start().client()

    with pytest.raises(Error, match="too large"):
        cache.put("large", program("large", 9 * MIB))

    assert cache.put("small", program("small")).created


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
