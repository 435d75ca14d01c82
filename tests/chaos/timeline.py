"""When the cluster was in trouble, and which nodes: all that a rule may accept as an excuse."""

import bisect
import math
from collections.abc import Collection, Iterable, Iterator
from functools import cache, partial

from .history import Call, Fault, History
from .schedule import CLIENT_KINDS, LOSSES, NETWORK_KINDS, TROUBLE_KINDS, Kind

CONDUCTOR = "run"

# A connection that lost packets may still be backing off when the cluster looks whole.
AFTERMATH = 1.0
# A machine that stalls for this long may cost the cluster its leader, and takes time to get over.
LONG_STALL = 1.0
AFTER_LONG_STALL = 3.0
# In calm, this is time enough for every node to hear of a change, and for a stray one to land.
NEWS_WITHIN = 2.0


class Periods:
    """A set of stretches of time."""

    def __init__(self, spans: Iterable[tuple[float, float]]) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []
        for start, end in sorted(spans):
            if self._ends and start <= self._ends[-1]:
                self._ends[-1] = max(self._ends[-1], end)
            else:
                self._starts.append(start)
                self._ends.append(end)

    def _during(self, start: float, end: float) -> range:
        return range(bisect.bisect_left(self._ends, start), bisect.bisect_right(self._starts, end))

    def touch(self, start: float, end: float) -> bool:
        return bool(self._during(start, end))

    def seconds(self, start: float, end: float) -> float:
        """How much of the time from `start` to `end` they take up."""
        spans = ((self._starts[at], self._ends[at]) for at in self._during(start, end))
        return sum(min(end, until) - max(start, since) for since, until in spans)

    def end_of_gap(self, after: float, length: float) -> float:
        """When the first `length` seconds after `after` that touch none of them are over."""
        while after < math.inf and (during := self._during(after, after + length)):
            after = math.nextafter(self._ends[during[-1]], math.inf)
        return after + length


class Timeline:
    def __init__(self, history: History) -> None:
        overloads = [
            (stall.start, stall.end + AFTER_LONG_STALL)
            for stall in history.stalls
            if stall.process == CONDUCTOR and stall.end - stall.start >= LONG_STALL
        ]

        def faults(kinds: Collection[Kind], node: str | None = None) -> Iterator[Fault]:
            of_kind = (fault for fault in history.faults if fault.kind in kinds)
            return (fault for fault in of_kind if node is None or node in fault.victims)

        def spanning(faults: Iterable[Fault]) -> Periods:
            return Periods([(fault.start, fault.end + AFTERMATH) for fault in faults] + overloads)

        def until_healed(kinds: Collection[Kind], node: str | None = None) -> Periods:
            return spanning(faults(kinds, node))

        def wiped(node: str | None) -> Periods:
            return Periods((fault.start, fault.lifted) for fault in faults(LOSSES, node))

        def stalled(process: str) -> Periods:
            stalls = (stall for stall in history.stalls if stall.process in (process, CONDUCTOR))
            return Periods((stall.start, stall.end) for stall in stalls)

        self.trouble = until_healed(TROUBLE_KINDS)
        """When any node or link was at fault. The rest of the time is calm."""
        self.any_fault = until_healed(TROUBLE_KINDS + CLIENT_KINDS)
        """The same, with the faults of clients."""
        self.quorum_at_risk = spanning(f for f in faults(TROUBLE_KINDS) if not f.spares_quorum)
        self.out_of_reach = cache(partial(until_healed, TROUBLE_KINDS))
        """When a given node, or its line to some other, was at fault."""
        self.down = cache(partial(until_healed, set(TROUBLE_KINDS) - set(NETWORK_KINDS)))
        """When a given node's process was dead or frozen, or its disk hung."""
        self.cut_off = cache(partial(until_healed, NETWORK_KINDS))
        """When a given node's line to some other was cut."""
        self.wiped = cache(wiped)
        """When a given node, or with `None` any, lost its disk."""
        self.stalled = cache(stalled)
        """When a given process, or the machine as a whole, stood still."""

    def is_calm(self, call: Call) -> bool:
        return not self.trouble.touch(call.start, call.end)

    def heard_by_all(self, moment: float) -> float:
        """By when every node must know what was committed at `moment`."""
        return self.trouble.end_of_gap(moment, NEWS_WITHIN)

    def last_effect(self, call: Call) -> float:
        """By when a call has taken effect, if it ever does.

        One that ended in doubt may still be in a frozen node's socket, or in a leader's log.
        """
        return self.heard_by_all(call.end) if call.in_doubt else call.end
