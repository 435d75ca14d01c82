"""Crowds of claims that all wait for one key."""

from itertools import cycle, islice

from harness import rpc, wait_until
from limits.wire import framed


def claim_in_a_crowd(connections, token=""):
    """The calls, once each has its place or is refused."""
    claim = framed(rpc.messages().ClaimRequest(start={"key": {"prefix": "contended"}}))
    calls = [it.call("Claim", claim, token=token) for it in islice(cycle(connections), 1500)]
    wait_until(lambda: all(call.received or call.ended for call in calls), "all have heard")
    return calls


def claim_until_refused(connections, token=""):
    calls = claim_in_a_crowd(connections, token)
    while not calls[-1].ended:
        assert len(calls) < 120_000, "the node takes waiters without end"
        calls += claim_in_a_crowd(connections, token)
    return calls
