"""No round is split: its members that learn an outcome all learn the same, true one.

Nobody gets through before all have arrived, the values are the members' own, and the function runs
once. A member that was killed, or was told `Unavailable`, has learnt nothing.
"""

from collections import defaultdict
from collections.abc import Iterator

from ..evidence import MEETINGS, Evidence, Judgement
from ..history import Call


def check(evidence: Evidence) -> Iterator[Judgement]:
    rounds = defaultdict(list)
    for call in evidence.history.calls:
        if call.op in MEETINGS:
            rounds[call.subject, call.args["round"]].append(call)
    for members in rounds.values():
        members.sort(key=lambda member: member.args["rank"])
        runners = [member.id for member in members if member.id in evidence.history.callbacks]
        for call in members:
            if not call.in_doubt:
                others = [member for member in members if member is not call]
                yield Judgement(call, _problem(call, members, runners), others)


def _problem(call: Call, members: list[Call], runners: list[str]) -> str | None:
    if len(runners) > 1:
        return "the function ran more than once"
    if call.outcome == "RendezvousTimeout":
        closed = runners or any(not m.in_doubt and m.outcome != call.outcome for m in members)
        return "it timed out of a round that went on" if closed else None
    if len(members) < call.args["size"] or any(member.start > call.end for member in members):
        return "it got through before all had arrived"
    if any(
        not m.in_doubt and (m.outcome, m.result) != (call.outcome, call.result) for m in members
    ):
        return "another member got another outcome"

    values = [member.args["value"] for member in members]
    if call.result.get("values", values) != values:
        return "these are not the members' values"
    if call.op == "agree" and call.ok != (len(set(values)) == 1):
        return "the verdict does not follow from the members' values"
    if call.op == "rendezvous" and call.ok and [call.result["runner"]] != runners:
        return "the result is not from this round's function"
    return None
