"""A removed or replaced entry does not come back.

A node may serve it until it hears of its end. It has heard once it has itself answered the call
that ended the entry, and in any case after a short calm. A put asks the leader, and has no excuse.
"""

from collections.abc import Iterator

from ..evidence import ENTRY_OPS, Evidence, Judgement
from ..history import Call


def check(evidence: Evidence) -> Iterator[Judgement]:
    for calls in evidence.history.by_subject(*ENTRY_OPS):
        shown = _entries_shown(evidence, calls)
        known_by: dict[str, float] = {}
        for call in sorted(filter(lambda call: call.id in shown, calls), key=lambda call: call.end):
            known_by.setdefault(shown[call.id], call.end)
        enders = [c for c in calls if c.ok and (c.op == "remove" or c.result.get("created"))]

        for call in calls:
            heard = [e for e in enders if e.end < call.start and _has_heard(evidence, call, e)]
            if heard and call.op != "remove" and not call.in_doubt:
                last = max(heard, key=lambda ender: ender.start)
                if call.id in shown and known_by[shown[call.id]] < last.start:
                    yield Judgement(call, "it got an entry that had been ended", [last])
                elif any(moment < last.start for moment in known_by.values()):
                    yield Judgement(call)


def _entries_shown(evidence: Evidence, calls: list[Call]) -> dict[str, str]:
    """For each call that shows an entry to have been committed, that entry's value."""
    by_uid = {c.result["uid"]: c.args["value"] for c in calls if c.result.get("created")}
    values = {
        call.id: evidence.served(call) or by_uid.get(call.result.get("uid")) for call in calls
    }
    return {call: value for call, value in values.items() if value}


def _has_heard(evidence: Evidence, call: Call, ender: Call) -> bool:
    timeline = evidence.timeline
    # A restarted node may begin a little behind where it was.
    same_life = not timeline.down(call.nodes[0]).touch(ender.start, call.end)
    return (
        call.op == "put"
        or (len(call.nodes) == 1 and call.nodes == ender.nodes and same_life)
        or timeline.heard_by_all(ender.end) <= call.start
    )
