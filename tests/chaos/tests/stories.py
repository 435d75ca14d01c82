"""Writes small histories by hand."""

import itertools
from typing import Any

from chaos.history import Call, Callback, Event, Fault, History, Sighting, Stall
from chaos.report import Report
from chaos.schedule import Kind

UNKNOWN = {"outcome": "Unavailable"}


class Story:
    """Each call takes a tenth of a second on n1 unless told otherwise, and all share one key."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._numbers = itertools.count()

    def _add(self, event: Any, process: str = "client") -> Any:
        event.id = f"{process}/{next(self._numbers)}"
        self.events.append(event)
        return event

    def call(
        self, at, op, args=None, result=None, *, key="k", on="n1", took=0.1, outcome="ok"
    ) -> Call:
        result = {} if outcome in ("Unavailable", "cut off") else result or {}
        call = Call(start=at, end=at + took, op=op, subject=key, nodes=on.split(","))
        call.args, call.result, call.outcome = args or {}, result, outcome
        return self._add(call)

    def put(self, at, value, *, created=True, uid=None, wait=True, copies="n1,n2", **how) -> Call:
        result = {"uid": uid or ord(value), "created": created, "durable": wait}
        put = self.call(at, "put", {"value": value, "wait": wait}, result, **how)
        if put.result.get("created"):
            self.sighting(put.end, {value: copies}, put.id)
        return put

    def get(self, at, value, **how) -> Call:
        return self.call(at, "get", {}, {"value": value}, **how)

    def find(self, at, value, uid, **how) -> Call:
        return self.call(at, "find", {}, {"value": value, "uid": uid}, **how)

    def remove(self, at, removed=True, **how) -> Call:
        return self.call(at, "remove", {}, {"removed": removed}, **how)

    def compile(self, at, own, got, **how) -> Call:
        call = self.call(at, "compile", {"value": own, "timeout": 5}, {"value": got}, **how)
        return self.callback(call) if own == got else call

    def callback(self, call, after=0.01, took=0.01) -> Call:
        start = call.start + after
        self._add(Callback(start=start, end=start + took, call=call.id))
        return call

    def register_key(self, at, key, intermediate, **how) -> Call:
        return self.call(at, "register_key", {"key": key, "intermediate": intermediate}, **how)

    def register_value(self, at, intermediate, value, paired=True, **how) -> Call:
        args = {"intermediate": intermediate, "value": value}
        return self.call(at, "register_value", args, {"paired": paired}, **how)

    def fingerprint(self, at, key, value, **how) -> Call:
        return self.call(at, "fingerprint", {"key": key}, {"value": value}, **how)

    def count(self, at, count) -> Call:
        return self.call(at, "count", {}, {"count": count})

    def meet(self, at, op, rank, result=None, value=None, **how) -> Call:
        """One of two members."""
        args = {"round": 0, "rank": rank, "size": 2, "value": value or str(rank), "timeout": 1}
        return self.call(at, op, args, result, **how)

    def fault(self, start, end, kind: Kind, victims: str, **how) -> None:
        nodes = victims.split(",")
        fault = Fault(start=start, lifted=end, end=end, kind=kind, victims=nodes, **how)
        self._add(fault, "run")

    def sighting(self, at, holders: dict[str, str], call: str | None = None) -> None:
        nodes = {value: names.split(",") for value, names in holders.items()}
        self._add(Sighting(start=at, end=at, holders=nodes, call=call), "run")

    def stall(self, start, end, process: str) -> None:
        self._add(Stall(start=start, end=end), process)

    def report(self) -> Report:
        return Report(History(self.events))

    def is_sound(self) -> None:
        report = self.report()
        assert not report.broken, str(report)

    def breaks(self, rule: str, culprit: Call) -> None:
        """The rule blames this call, and no other."""
        report = self.report()
        blamed = [violation.call for violation in report.findings[rule].violations]
        assert blamed == [culprit], str(report)
