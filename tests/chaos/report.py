"""Holds a history to every rule, and says what was judged and what was broken."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from .evidence import Evidence, Judgement
from .history import Call, History
from .rules import RULES
from .schedule import Kind
from .timeline import CONDUCTOR

SHOWN_PER_RULE = 5


@dataclass(frozen=True)
class Finding:
    """What one rule made of a history, counted in calls."""

    judged: int
    judged_in_trouble: int
    violations: list[Judgement]


class Report:
    def __init__(self, history: History) -> None:
        self.history = history
        evidence = Evidence(history)
        self.findings = {name: _tally(evidence, check(evidence)) for name, check in RULES.items()}

    @property
    def broken(self) -> set[str]:
        return {name for name, finding in self.findings.items() if finding.violations}

    @property
    def gaps(self) -> list[str]:
        """What makes the run vacuous: a history without violations proves nothing by itself."""
        struck = {fault.kind for fault in self.history.faults}
        return [
            *(f"no call was judged by {name}" for name, f in self.findings.items() if not f.judged),
            *(f"there was no {kind}" for kind in Kind if kind not in struck),
        ]

    @property
    def passed(self) -> bool:
        return not self.broken and not self.gaps

    def __str__(self) -> str:
        parts = [self._faults(), self._calls(), self._rules(), self._stalls(), *self._violations()]
        return "\n\n".join([*parts, *self.gaps])

    def _faults(self) -> str:
        rows = []
        for kind in Kind:
            faults = [fault for fault in self.history.faults if fault.kind == kind]
            rows.append((kind, len(faults), sum(len(fault.victims) for fault in faults)))
        return _table(("Fault", "Times", "Victims"), rows)

    def _calls(self) -> str:
        outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        for call in self.history.calls:
            outcomes[call.op][call.outcome] += 1
        rows = [
            (op, counts.total(), ", ".join(f"{n:,} {name}" for name, n in counts.most_common()))
            for op, counts in sorted(outcomes.items())
        ]
        return _table(("Call", "Made", "Outcomes"), [*rows, ("all", len(self.history.calls), "")])

    def _rules(self) -> str:
        rows = [
            (name, finding.judged, finding.judged_in_trouble, len(finding.violations))
            for name, finding in self.findings.items()
        ]
        return _table(("Rule", "Calls judged", "Of those, in trouble", "Violations"), rows)

    def _stalls(self) -> str:
        stalls = [s.end - s.start for s in self.history.stalls if s.process == CONDUCTOR]
        return (
            f"The machine stalled {len(stalls)} times: "
            f"{sum(stalls):.1f} s in all, and {max(stalls, default=0):.1f} s at most."
        )

    def _violations(self) -> Iterator[str]:
        for name, finding in self.findings.items():
            for violation in finding.violations[:SHOWN_PER_RULE]:
                call = violation.call
                faults = [
                    f"{fault.kind} {','.join(fault.victims)} {fault.start:.3f}-{fault.lifted:.3f}"
                    for fault in self.history.faults
                    if fault.start <= call.end and call.start <= fault.end
                ]
                yield "\n".join(
                    [
                        f"{name}: {violation.problem}",
                        f"  call   {call}",
                        *(f"  see    {witness}" for witness in violation.witnesses),
                        *(f"  during {fault}" for fault in faults),
                    ]
                )


def _tally(evidence: Evidence, judgements: Iterable[Judgement]) -> Finding:
    judged: dict[str, Call] = {}
    violations: dict[str, Judgement] = {}
    for judgement in judgements:
        judged[judgement.call.id] = judgement.call
        if judgement.problem:
            violations.setdefault(judgement.call.id, judgement)
    in_trouble = sum(not evidence.timeline.is_calm(call) for call in judged.values())
    return Finding(len(judged), in_trouble, list(violations.values()))


def _table(heading: Sequence[str], rows: Iterable[Sequence[str | int]]) -> str:
    """Markdown, aligned so that it also reads well in a terminal."""
    cells = [heading, *([f"{c:,}" if isinstance(c, int) else c for c in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
