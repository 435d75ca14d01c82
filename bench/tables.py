"""Rows as tables, for the terminal and for the manual."""

import math
from collections.abc import Iterator, Sequence

from .row import Near, Never, Results, Row, Target, TimesFaster, Under, Unit, WithinTimes

HEADER = ("Benchmark", "What", "tpucache", "Beside it", "Ratio", "Must reach", "Goal")
SCALES: dict[Unit, list[tuple[float, str]]] = {
    "seconds": [(3600, " h"), (1, " s"), (1e-3, " ms"), (1e-6, " µs")],
    "bytes": [(1e12, " TB"), (1e9, " GB"), (1e6, " MB"), (1e3, " KB")],
    "per second": [(1, "/s")],
    "cores": [(0.01, "% of a core")],
    "count": [(1, "")],
}


def for_terminal(results: Results) -> str:
    lines = [[plain(cell) for cell in line] for line in [HEADER, *_lines(results)]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def for_manual(results: Results) -> str:
    lines = [HEADER, ["---"] * len(HEADER), *_lines(results)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def plain(markdown: str) -> str:
    return markdown.replace("`", "").replace("**", "")


def quantity(figure: float, unit: Unit) -> str:
    scale, suffix = next((pair for pair in SCALES[unit] if figure >= pair[0]), SCALES[unit][-1])
    three_digits = float(f"{figure / scale:.3g}")
    return f"{three_digits:,g}{suffix}"


def _lines(results: Results) -> Iterator[Sequence[str]]:
    for name, rows in results.items():
        for place, row in enumerate(rows):
            yield (
                f"`{name}`" if place == 0 else "",
                row.what,
                quantity(row.figure, row.unit),
                f"{row.peer.name}: {quantity(row.peer.figure, row.unit)}" if row.peer else "",
                _ratio(row) + ("" if row.error is None else f" ±{row.error:.1%}"),
                *(_verdict(row, target) if target else "" for target in (row.must, row.goal)),
            )


def _ratio(row: Row) -> str:
    """Worded as the row's target is."""
    if not row.peer or math.isinf(row.ratio):
        return ""
    if row.unit in ("bytes", "cores"):
        return f"{row.ratio:.2f}x as much"
    target = row.must or row.goal
    if isinstance(target, TimesFaster) or (target is None and row.speedup > 1):
        return f"{row.speedup:.2f}x as fast"
    return f"{1 / row.speedup:.2f}x as long"


def _verdict(row: Row, target: Target) -> str:
    match target:
        case Under(limit):
            wanted = f"under {quantity(limit, row.unit)}"
        case TimesFaster(factor):
            wanted = "as fast" if factor == 1 else f"{factor:g}x"
        case WithinTimes(factor):
            equal = "no larger" if row.unit == "bytes" else "as fast"
            wanted = equal if factor == 1 else f"within {factor:g}x"
        case Near(share):
            wanted = f"±{share:.0%}"
        case Never():
            wanted = "none"
    return f"{wanted}: {'yes' if row.meets(target) else '**no**'}"
