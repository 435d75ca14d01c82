"""No bytes that were never put under that key, and none of a put that was told it had lost."""

from collections.abc import Iterator

from ..evidence import ENTRY_OPS, WRITES, Evidence, Judgement


def check(evidence: Evidence) -> Iterator[Judgement]:
    for calls in evidence.history.by_subject(*ENTRY_OPS):
        writers = {call.args["value"]: call for call in calls if call.op in WRITES}
        for call in calls:
            if not (value := evidence.served(call)):
                continue
            writer = writers.get(value)
            if writer is None:
                yield Judgement(call, "these bytes were never put under this key")
            elif writer.start > call.end:
                yield Judgement(call, "these bytes were not put until later", [writer])
            elif not evidence.may_have_stored(writer):
                yield Judgement(call, "these bytes were offered, but not stored", [writer])
            else:
                yield Judgement(call)
