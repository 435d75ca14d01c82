"""What the rules reason from, and the form of their judgements."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from .history import Call, History, Sighting
from .timeline import Timeline

WRITES = ("put", "compile")
READS = ("get", "view", "find")
ENTRY_OPS = (*WRITES, *READS, "lookup_uid", "remove")
MEETINGS = ("barrier", "rendezvous", "agree")


@dataclass(frozen=True)
class Judgement:
    """A call that could have broken a rule, and how it did if it did."""

    call: Call
    problem: str | None = None
    witnesses: Sequence[Call] = ()


def unvarying(problem: str, claims: Iterable[tuple[Call, Hashable, object]]) -> Iterator[Judgement]:
    """Judges claims of the form "this call says that x has y": each x may have only one y."""
    first: dict[Hashable, tuple[Call, object]] = {}
    for call, x, y in claims:
        witness, expected = first.setdefault(x, (call, y))
        if witness is not call:
            yield Judgement(call, None if y == expected else problem, [witness])


class Evidence:
    def __init__(self, history: History) -> None:
        self.history = history
        self.timeline = Timeline(history)
        self._sightings: dict[str, list[Sighting]] = defaultdict(list)
        for sighting in history.sightings:
            for value in sighting.holders:
                self._sightings[value].append(sighting)

    def served(self, call: Call) -> str | None:
        """The value that the call got from the cache, as opposed to from its own compile."""
        value = call.result.get("value")
        own = call.id in self.history.callbacks and value == call.args.get("value")
        return None if own else value

    def may_have_stored(self, call: Call) -> bool:
        if call.op == "compile":
            return call.id in self.history.callbacks
        return call.op == "put" and (call.in_doubt or call.result.get("created", False))

    def has_stored(self, call: Call) -> bool:
        """Whether the caller was promised that its value is the key's entry."""
        if call.op == "compile":
            # It keeps its failures to itself, so only in calm is it known to have had none.
            return call.ok and not self.served(call) and self.timeline.is_calm(call)
        return call.op == "put" and call.result.get("created", False)

    def may_have_removed(self, call: Call) -> bool:
        return call.op == "remove" and (call.in_doubt or call.result.get("removed", False))

    def between(self, earlier: Call, later: Call, calls: Iterable[Call]) -> Iterator[Call]:
        """Those of the calls that may have taken effect after `earlier` and before `later`."""
        for call in calls:
            if call.start <= later.end and self.timeline.last_effect(call) >= earlier.start:
                yield call

    def holders(self, write: Call, start: float, end: float) -> Iterator[str]:
        """The nodes that were seen with the write's value by `start`, and not wiped by `end`.

        No store ever fills up in a run, so a node has no reason to drop an entry's blob.
        """
        value = write.args["value"]
        for sighting in reversed(self._sightings[value]):
            if sighting.end <= start:
                for node in sighting.holders[value]:
                    if not self.timeline.wiped(node).touch(sighting.start, end):
                        yield node

    def within_reach(self, write: Call, call: Call) -> bool:
        """Whether a copy of the write's value was surely in reach while `call` could act."""
        timeline = self.timeline
        start, end = max(call.start, write.start), timeline.last_effect(call)
        if not (timeline.trouble.touch(start, end) or timeline.wiped(None).touch(write.start, end)):
            return True
        holders = self.holders(write, start, end)
        return any(not timeline.out_of_reach(node).touch(start, end) for node in holders)
