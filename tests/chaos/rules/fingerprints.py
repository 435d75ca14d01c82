"""Fingerprints are one-to-one, never change, and behave as one table on one machine would.

The workload keeps its families of keys, intermediates and values apart, so each is small enough
for a search through the orders in which its calls could have taken effect.
"""

import bisect
from collections.abc import Iterator
from typing import NamedTuple

from ..evidence import Evidence, Judgement, unvarying
from ..history import Call


class Table(NamedTuple):
    """The model."""

    keys: frozenset[tuple[int, int]] = frozenset()
    """As (intermediate, key)."""
    pairs: frozenset[tuple[int, str]] = frozenset()

    def after(self, call: Call) -> "Table | None":
        """The table once the call has acted, or `None` if it would have answered otherwise."""
        keys, pairs, args = dict(self.keys), dict(self.pairs), call.args
        if call.op == "fingerprint":
            return self if pairs.get(args["key"]) == call.result["value"] else None
        if call.op == "register_key":
            keys.setdefault(args["intermediate"], args["key"])
            return Table(frozenset(keys.items()), self.pairs)
        key = keys.get(args["intermediate"])
        if key is None or key in pairs or args["value"] in pairs.values():
            return None if call.result.get("paired") else self
        paired = Table(self.keys, self.pairs | {(key, args["value"])})
        return paired if call.result.get("paired", True) else None


World = tuple[Table, frozenset[str]]
"""A table that there could be now, and the ids of the open calls that have acted on it."""


def check(evidence: Evidence) -> Iterator[Judgement]:
    hits = [
        (call, call.args["key"], call.result["value"])
        for call in evidence.history.calls
        if _is_hit(call)
    ]
    yield from unvarying("a key's value has changed", hits)
    yield from unvarying("two keys have one value", ((c, value, key) for c, key, value in hits))
    for calls in evidence.history.by_subject("register_key", "register_value", "fingerprint"):
        yield from _family(evidence, calls)
    yield from _counts(evidence)


def _is_hit(call: Call) -> bool:
    return call.op == "fingerprint" and call.result.get("value") is not None


def _family(evidence: Evidence, calls: list[Call]) -> Iterator[Judgement]:
    """Goes through the calls as they end, and keeps the worlds in which each has acted by then."""
    # A hit may show a write that is still under way, so it is only held against the final table.
    hits = list(filter(_is_hit, calls))
    ordered = [c for c in calls if (c.ok or c.op != "fingerprint") and not _is_hit(c)]
    worlds: set[World] = {(Table(), frozenset())}
    last_effect = evidence.timeline.last_effect
    pending = sorted(ordered, key=last_effect)
    while pending:
        call, moment = pending[0], last_effect(pending[0])
        worlds = _explore(worlds, [other for other in pending if other.start <= moment])
        worlds = {(t, done - {call.id}) for t, done in worlds if call.id in done or not call.ok}
        if not worlds:
            problem = "no order of the family's calls gives this answer"
            yield Judgement(call, problem, [c for c in ordered if c.start <= moment and c != call])
            return
        if pending.pop(0).ok:
            yield Judgement(call)
    tables = {table for table, _ in worlds}
    for hit in hits:
        tables = {table for table in tables if table.after(hit)}
        if not tables:
            yield Judgement(hit, "no order of the family's calls makes this pair", ordered)
            return
        yield Judgement(hit)


def _explore(worlds: set[World], open_calls: list[Call]) -> set[World]:
    """The worlds, and all that follow from them as any of the open calls act in any order.

    Two things keep them few. A call that can answer without changing the table does so at once.
    And a call in doubt is never marked as done, since acting again would change nothing.
    """
    found: set[World] = set()
    frontier = list(worlds)
    while frontier:
        table, done = frontier.pop()
        steps = [(call, table.after(call)) for call in open_calls if call.id not in done]
        done |= {call.id for call, after in steps if call.ok and after == table}
        if (table, done) not in found:
            found.add((table, done))
            frontier += [
                (after, done | {call.id} if call.ok else done)
                for call, after in steps
                if after and after != table
            ]
    return found


def _counts(evidence: Evidence) -> Iterator[Judgement]:
    writes = [call for call in evidence.history.calls if call.op == "register_value"]
    finished = sorted(call.end for call in writes if call.result.get("paired"))
    begun = [call.start for call in writes if call.result.get("paired", True)]
    for call in evidence.history.calls:
        if call.op == "count" and call.ok:
            least, most = bisect.bisect(finished, call.start), bisect.bisect(begun, call.end)
            within = least <= call.result["count"] <= most
            yield Judgement(call, None if within else f"there are {least} to {most} pairs")
