"""No call runs past its deadline, whatever the faults.

Only the time in which the caller or the whole machine stood still is taken off, and the time that
the caller spent in its own function. A call that never returned counts until its process ended.
"""

from collections.abc import Iterator

from ..evidence import MEETINGS, Evidence, Judgement
from ..history import Call

# The time in which the cache must help, or say that it cannot.
ANSWER = 10.0
# To find that a node hangs, before the next address is tried. `get_or_compile` gets no more.
FAIL_OVER = 6.0
SECOND_COPY = 20.0
# After its timeout, a member may wait 8 s for its node to restart and 8 s more for a leader.
MEETING_IN_TROUBLE = 16.0
# With nothing at fault, the longest that the function of a round runs, and a commit or two.
MEETING_IN_CALM = 3.0


def check(evidence: Evidence) -> Iterator[Judgement]:
    for call in evidence.history.calls:
        stalled = evidence.timeline.stalled(call.process)
        for start, end, allowed in _waits(evidence, call):
            took = end - start - stalled.seconds(start, end)
            problem = f"it waited {took:.1f} s, where {allowed:g} s are allowed"
            yield Judgement(call, problem if took > allowed else None)


def _waits(evidence: Evidence, call: Call) -> list[tuple[float, float, float]]:
    """The stretches that the call spent in the cache, each with the time allowed for it."""
    answer = ANSWER + (0 if call.op == "compile" else FAIL_OVER * (len(call.nodes) - 1))
    if call.op in MEETINGS:
        troubled = evidence.timeline.any_fault.touch(call.start, call.end)
        answer = answer + MEETING_IN_TROUBLE if troubled else MEETING_IN_CALM
    first = answer + call.args.get("timeout", 0) + (SECOND_COPY if call.args.get("wait") else 0)
    if callback := evidence.history.callbacks.get(call.id):
        return [(call.start, callback.start, first), (callback.end, call.end, answer)]
    return [(call.start, call.end, first)]
