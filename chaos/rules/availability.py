"""A call fails only for a reason, and a local hit needs nobody else.

In calm nothing is `Unavailable`. In trouble, a running node still serves what is on its own disk,
and `get_or_compile` still returns.
"""

from collections.abc import Iterator

from ..evidence import ENTRY_OPS, READS, Evidence, Judgement
from ..history import CUT_OFF, Call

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
            yield Judgement(call, "it failed with nothing at fault" if call.in_doubt else None)
    for calls in evidence.history.by_subject(*ENTRY_OPS):
        yield from _local_hits(evidence, calls)


def _had_no_excuse(evidence: Evidence, call: Call) -> bool:
    # A node hangs up on a client that stands still.
    frozen = evidence.timeline.stalled(call.process).seconds(call.start, call.end) > 1
    return evidence.timeline.is_calm(call) and not frozen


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
