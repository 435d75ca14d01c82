"""While nothing is at fault, clients that ask for one key compile it once between them."""

from collections.abc import Iterator

from ..evidence import ENTRY_OPS, Evidence, Judgement


def check(evidence: Evidence) -> Iterator[Judgement]:
    callbacks, faults = evidence.history.callbacks, evidence.timeline.any_fault
    for calls in evidence.history.by_subject(*ENTRY_OPS):
        compilers = [call for call in calls if call.id in callbacks]
        if not compilers or any(call.op == "remove" for call in calls):
            continue
        first = min(compilers, key=lambda call: callbacks[call.id].start)
        for call in calls:
            if call.op != "compile" or call is first:
                continue
            if not faults.touch(min(first.start, call.start), max(first.end, call.end)):
                problem = "it compiled what another was compiling, or had compiled"
                yield Judgement(call, problem if call in compilers else None, [first])
