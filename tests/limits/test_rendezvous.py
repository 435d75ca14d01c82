"""A rendezvous's name, ranks, values and result: taken at their limits, and refused past them."""

import grpc
import pytest

from harness import MIB, in_parallel, program, rpc, wait_until
from limits.wire import framed
from tpucache import InvalidArgument

MOST_RANKS = 65_536
MOST_VALUE_BYTES = 64 * 1024


def arrival(size, rank, value):
    fields = {"name": "crowd", "size": size, "rank": rank, "value": value}
    return framed(rpc.messages().MeetRequest(arrive={"kind": "MEETING_KIND_RENDEZVOUS", **fields}))


def await_all_but_the_last(node, size):
    def missing():
        return [group["missing_ranks"] for group in node.status()["groups"]]

    wait_until(lambda: missing() == [[size - 1]], "only the last rank is missing", 120)


def results(calls):
    wait_until(lambda: all(call.ended for call in calls), "all have their outcome", 120)
    assert {(call.code, call.details) for call in calls} == {(0, "")}
    return {rpc.messages().MeetResponse.FromString(call.messages()[-1]).passed for call in calls}


def test_the_longest_name_value_and_result_pass(capped):
    nodes = capped(count=3)
    values = [program(f"{rank}", MOST_VALUE_BYTES) for rank in range(3)]
    name, result = "../\né" * 682 + "name", program("result", MIB)
    assert len(name.encode()) == 4096

    def check(given):
        return result if given == values else b"other values"

    def meet(rank):
        cache = nodes[rank].client()
        return cache.rendezvous(name, check, rank=rank, size=3, value=values[rank], timeout=30)

    assert all(outcome == result for outcome in in_parallel(meet, range(3)))


@pytest.mark.parametrize(
    ("words", "excess"),
    [
        ("4096 bytes", {"name": ""}),
        ("4096 bytes", {"name": "é" * 2048 + "x"}),
        ("65536 ranks", {"size": 0}),
        ("65536 ranks", {"size": MOST_RANKS + 1}),
        ("out of range", {"rank": 2}),
        ("65536 bytes", {"value": bytes(MOST_VALUE_BYTES + 1)}),
    ],
    ids=["no name", "long name", "no ranks", "many ranks", "high rank", "long value"],
)
def test_an_arrival_past_a_limit_is_refused_by_the_client_and_by_the_node(node, words, excess):
    fields = {"name": "g", "size": 2, "value": b"", **excess}

    with pytest.raises(InvalidArgument, match=words):
        node.client().agree(**fields, timeout=20)
    request = rpc.messages().MeetRequest(arrive={"kind": "MEETING_KIND_AGREEMENT", **fields})
    with rpc.channel(node.tcp_addr) as channel, pytest.raises(grpc.RpcError, match=words) as raised:
        list(rpc.stub(channel).Meet(iter([request]), timeout=20))

    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert node.status()["groups"] == []


def test_a_group_takes_64_mib_of_values_and_not_a_byte_more(capped, dial):
    leader, mirror = capped(count=2, memory=640 * MIB)
    connection, size = dial(mirror.tcp_addr), 64 * MIB // MOST_VALUE_BYTES + 1
    values = [rank.to_bytes(2) * (MOST_VALUE_BYTES // 2) for rank in range(size - 1)]
    crowd = [
        connection.call("Meet", arrival(size, rank, value)) for rank, value in enumerate(values)
    ]
    await_all_but_the_last(leader, size)

    def check(given):
        return b"all there" if given == [*values, b""] else b"other values"

    def last(value):
        return mirror.client().rendezvous("crowd", check, rank=size - 1, size=size, value=value)

    with pytest.raises(InvalidArgument, match=str(64 * MIB)):
        last(b"x")
    assert last(b"") == b"all there"
    assert results(crowd) == {b"all there"}


@pytest.mark.parametrize("size", [4096, pytest.param(MOST_RANKS, marks=pytest.mark.heavy)])
def test_a_crowd_meets_through_one_node(capped, dial, size):
    (node,) = capped(memory=64 * MIB + size * 32 * 1024)
    connection, crowd = dial(node.tcp_addr), []
    for rank in range(size - 1):
        crowd.append(connection.call("Meet", arrival(size, rank, rank.to_bytes(2))))
        if rank % 1024 == 0:  # Or the answers to pings would queue behind the arrivals.
            wait_until(lambda: crowd[-1].answered, "the node keeps up")
    await_all_but_the_last(node, size)

    def count_in_order(values):
        return b"%d" % sum(value == rank.to_bytes(2) for rank, value in enumerate(values))

    last = {"rank": size - 1, "value": (size - 1).to_bytes(2)}
    result = node.client().rendezvous("crowd", count_in_order, size=size, **last)

    assert {result} == results(crowd) == {b"%d" % size}
