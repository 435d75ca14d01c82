"""A call fails only for a reason, and a local hit needs nobody else.

While a quorum lives, a node that is not itself at fault never says `Unavailable`. Even without
one, a running node serves what is on its own disk, and `get_or_compile` returns.
"""

from collections.abc import Iterator

from ..evidence import ENTRY_OPS, READS, Evidence, Judgement
from ..history import CUT_OFF, Call
from ..timeline import LONG_STALL, Timeline

ANSWERS = {
    "lookup_uid": {"NotFound"},
    "barrier": {"RendezvousTimeout"},
    "agree": {"RendezvousTimeout", "Disagreement"},
    "rendezvous": {"RendezvousTimeout", "RendezvousFailed"},
}


def check(evidence: Evidence) -> Iterator[Judgement]:
    for call in evidence.history.calls:
        if call.outcome == CUT_OFF:
            continue
        if call.outcome not in {"ok", "Unavailable", *ANSWERS.get(call.op, ())}:
            yield Judgement(call, "this call has no such error")
        elif call.op == "compile":
            yield Judgement(call, None if call.ok else "it must compile if the cache cannot help")
        elif _had_no_excuse(evidence, call):
            yield Judgement(
                call, "it failed although its node had a quorum in reach" if call.in_doubt else None
            )
    for calls in evidence.history.by_subject(*ENTRY_OPS):
        yield from _local_hits(evidence, calls)


def _had_no_excuse(evidence: Evidence, call: Call) -> bool:
    timeline, span = evidence.timeline, (call.start, call.end)
    return not (
        timeline.quorum_at_risk.touch(*span)
        or _has_no_sound_node(timeline, call)
        # A node hangs up on a client that stands still.
        or timeline.stalled(call.process).seconds(*span) >= LONG_STALL
    )


def _has_no_sound_node(timeline: Timeline, call: Call) -> bool:
    """A client moves on from a node that is down, but not from one that is only cut off."""
    span = call.start, call.end
    at_fault = [timeline.out_of_reach(node).touch(*span) for node in call.nodes]
    cut_off = any(timeline.cut_off(node).touch(*span) for node in call.nodes)
    return cut_off or all(at_fault)


def _local_hits(evidence: Evidence, calls: list[Call]) -> Iterator[Judgement]:
    changes = [c for c in calls if evidence.may_have_stored(c) or evidence.may_have_removed(c)]
    for write in filter(evidence.has_stored, calls):
        for read in calls:
            node, span = read.nodes[0], (read.start, read.end)
            if (
                read.op in READS
                and read.outcome != CUT_OFF
                and list(evidence.between(write, read, changes)) == [write]
                and node in evidence.holders(write, *span)
                and not evidence.timeline.down(node).touch(*span)
            ):
                hit = evidence.served(read)
                yield Judgement(read, None if hit else f"{node} had it on its own disk", [write])
