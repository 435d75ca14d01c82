"""`Meet` from a generated client, beside members that use the Python package."""

import os
import queue

import pytest

from harness import rpc
from rendezvous.members import await_ranks, member, results


class Call:
    """One `Meet` call, which starts with an arrival."""

    def __init__(self, stub, **arrival):
        self._requests = queue.SimpleQueue()
        self.responses = stub.Meet(iter(self._requests.get, None), timeout=30)
        self.responses.add_callback(lambda: self._requests.put(None))
        self.send(arrive={"name": "g", "size": 2, "arrival_id": os.urandom(16), **arrival})

    def send(self, **step):
        self._requests.put(rpc.messages().MeetRequest(**step))

    def next_event(self):
        return next(response for response in self.responses if not response.HasField("waiting"))


@pytest.fixture
def stub(trio):
    with rpc.channel(trio[1].tcp_addr) as channel:
        yield rpc.stub(channel)


def test_a_generated_client_runs_the_function_for_a_python_member(trio, stub):
    python = member(trio[2].client().rendezvous, "g", max, rank=1, size=2, value=b"python")
    await_ranks(trio[0], 1)
    assert stub.DescribeGroup(rpc.messages().DescribeGroupRequest(name="g")).missing_ranks == [0]

    call = Call(stub, kind="MEETING_KIND_RENDEZVOUS", rank=0, value=b"grpc")
    assert call.next_event().run.values == [b"grpc", b"python"]
    call.send(result=b"result")

    assert [call.next_event().passed, *results([python])] == [b"result"] * 2


def test_giving_up_or_ending_the_call_withdraws(trio, stub):
    polite, abrupt = Call(stub, rank=0, size=3), Call(stub, rank=1, size=3)
    await_ranks(trio[0], 0, 1)

    polite.send(give_up={})
    assert polite.next_event().timed_out.missing_ranks == [2]
    abrupt.responses.cancel()

    await_ranks(trio[0])


def test_a_retry_gets_its_own_rounds_outcome_from_a_new_leader(cluster, trio, stub):
    arrival = {"kind": "MEETING_KIND_AGREEMENT", "rank": 0, "arrival_id": os.urandom(16)}
    calls = [Call(stub, **arrival), Call(stub, kind=arrival["kind"], rank=1, value=b"other")]
    first_answer = calls[0].next_event()
    assert [side.ranks for side in first_answer.disagreed.sides] == [[0], [1]]
    trio[0].kill()
    cluster.leader()
    member(trio[2].client().agree, "g", rank=1, size=2, value=b"")
    await_ranks(trio[2], 1)

    retry = Call(stub, **arrival, out_of_touch_ms=5_000)

    assert retry.next_event() == first_answer
    await_ranks(trio[2], 1)
