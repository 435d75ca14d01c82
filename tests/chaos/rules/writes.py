"""No acknowledged write is lost, or unseen on any node, while a copy of it is in reach.

A write stands until a removal may have followed it, or another write may have found all its copies
out of reach and replaced it. While it stands, nobody may find its key vacant or get a later value.
The loss of the quorum is no excuse: a node without one must say `Unavailable`.
"""

from collections.abc import Iterator

from ..evidence import ENTRY_OPS, READS, Evidence, Judgement
from ..history import Call


def check(evidence: Evidence) -> Iterator[Judgement]:
    for calls in evidence.history.by_subject(*ENTRY_OPS):
        writers = {call.args["value"]: call for call in calls if evidence.may_have_stored(call)}
        removals = [call for call in calls if evidence.may_have_removed(call)]
        observers = [call for call in calls if call.ok and call.op != "lookup_uid"]
        for write in filter(evidence.has_stored, calls):
            rivals = (rival for rival in writers.values() if rival is not write)
            threats = removals + [r for r in rivals if not evidence.within_reach(write, r)]
            for call in observers:
                if call.start <= write.end or not evidence.within_reach(write, call):
                    continue
                if not any(threat is not call for threat in evidence.between(write, call, threats)):
                    yield Judgement(call, _problem(evidence, write, call, writers), [write])


def _problem(evidence: Evidence, write: Call, call: Call, writers: dict[str, Call]) -> str | None:
    if call.op in READS and call.result["value"] is None:
        return "it missed an acknowledged write"
    if call.op == "remove" and not call.result["removed"]:
        return "it found nothing to remove, after an acknowledged write"
    if evidence.has_stored(call):
        return "it found the key vacant, after an acknowledged write"
    # An earlier value is a node that has yet to hear of a removal, which has its own rule.
    writer = writers.get(evidence.served(call) or "")
    if writer and writer.start > write.end:
        return "it got a later value, although the first write wins"
    return None
