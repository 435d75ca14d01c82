"""What a run records, and the file that holds it.

The file has one JSON object a line. An event is written as it begins, and again whenever more is
known, so a killed process leaves its open calls behind. The last line with an id counts. Times are
seconds on the machine's monotonic clock, which all processes share.
"""

import itertools
import json
import math
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from .schedule import Kind

CUT_OFF = "cut off"


@dataclass(kw_only=True)
class Event:
    id: str = ""
    """The process that wrote it, a slash, and a number."""
    start: float
    end: float = math.inf

    @property
    def process(self) -> str:
        return self.id.partition("/")[0]


@dataclass(kw_only=True)
class Call(Event):
    """A call of the Python client. Values stand as the first digits of their digests."""

    op: str
    subject: str
    """The key, the family of fingerprints, or the name of the meeting."""
    nodes: list[str]
    """The client's list of addresses, by the names of their nodes."""
    args: dict[str, Any] = field(default_factory=dict)
    outcome: str = CUT_OFF
    """Either "ok", the name of the exception, or `CUT_OFF` if it never returned."""
    result: dict[str, Any] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return self.outcome == "ok"

    @property
    def in_doubt(self) -> bool:
        """Whether the caller cannot know if it took effect."""
        return self.outcome in (CUT_OFF, "Unavailable")

    def __str__(self) -> str:
        return (
            f"{self.id} {self.start:.3f}-{self.end:.3f} on {','.join(self.nodes)}: "
            f"{self.op} {self.subject} {self.args or ''} -> {self.outcome} {self.result or ''}"
        )


@dataclass(kw_only=True)
class Callback(Event):
    """A compile, or the function of a rendezvous, running inside a call."""

    call: str


@dataclass(kw_only=True)
class Fault(Event):
    """It ends when it has been lifted and the cluster is seen to be whole again."""

    kind: Kind
    victims: list[str]
    """Nodes or, for a fault of a client, its process."""
    lifted: float = math.inf
    spares_quorum: bool = False
    """Whether a quorum is sure to outlive it, and all the faults that overlap it."""


@dataclass(kw_only=True)
class Sighting(Event):
    """A look at the nodes' disks: for the value of one call, or else for every value."""

    holders: dict[str, list[str]]
    call: str | None = None


@dataclass(kw_only=True)
class Stall(Event):
    """A time in which the process got no CPU, or the disk did not sync."""


E = TypeVar("E", bound=Event)
EVENTS = {kind.__name__: kind for kind in (Call, Callback, Fault, Sighting, Stall)}


class Journal:
    """One process's way into the file. Each line is one append, so lines never mix."""

    def __init__(self, file: Path, process: str) -> None:
        self._descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        self._process = process
        self._numbers = itertools.count(1)

    def write(self, event: E) -> E:
        event.id = event.id or f"{self._process}/{next(self._numbers)}"
        known = {name: value for name, value in vars(event).items() if value != math.inf}
        line = json.dumps({"event": type(event).__name__, **known}) + "\n"
        os.write(self._descriptor, line.encode())
        return event

    def close(self) -> None:
        os.close(self._descriptor)


class History:
    """The events of a run, each kind in the order in which they began."""

    def __init__(self, events: Iterable[Event]) -> None:
        ordered = sorted(events, key=lambda event: event.start)
        self.calls = [event for event in ordered if isinstance(event, Call)]
        self.faults = [event for event in ordered if isinstance(event, Fault)]
        self.sightings = [event for event in ordered if isinstance(event, Sighting)]
        self.stalls = [event for event in ordered if isinstance(event, Stall)]
        self.callbacks = {event.call: event for event in ordered if isinstance(event, Callback)}

        # What never returned lasted as long as its process did.
        kills = (fault for fault in self.faults if fault.kind == Kind.KILL_CLIENT)
        deaths = {process: fault.lifted for fault in kills for process in fault.victims}
        last = max((event.start for event in ordered), default=0)
        for event in [*self.calls, *self.callbacks.values()]:
            if event.end == math.inf:
                event.end = min(deaths.get(event.process, last), last)

    def by_subject(self, *ops: str) -> Iterable[list[Call]]:
        """The calls of these operations, in one list for each subject."""
        groups = defaultdict(list)
        for call in self.calls:
            if call.op in ops:
                groups[call.subject].append(call)
        return groups.values()


def read(file: Path) -> History:
    events: dict[str, Event] = {}
    with file.open() as lines:
        for number, line in enumerate(lines, 1):
            try:
                fields = dict(json.loads(line))
                event = EVENTS[fields.pop("event")](**fields)
            except (KeyError, TypeError, ValueError) as error:
                raise ValueError(f"line {number} of {file} is not an event ({error})") from error
            events[event.id] = event
    return History(events.values())
