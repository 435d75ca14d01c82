"""Rows as text: for the terminal, and between the markers of docs/performance.md."""

import os
import platform
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from .row import Never, Row, Target, TimesFaster, Under, Unit, WithinTimes

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
GENERATED = re.compile(r"(?<=<!-- bench:start -->\n).*(?=<!-- bench:end -->)", re.DOTALL)
HEADER = ("Benchmark", "What", "tpucache", "Peer", "Ratio", "Must reach", "Goal")
SCALES: dict[Unit, list[tuple[float, str]]] = {
    "seconds": [(1, " s"), (1e-3, " ms"), (1e-6, " µs")],
    "bytes": [(1e9, " GB"), (1e6, " MB"), (1e3, " KB")],
    "per second": [(1, "/s")],
    "cores": [(0.01, "% of a core")],
    "count": [(1, "")],
}

Cells = Sequence[str]


def cells(name: str, row: Row) -> Cells:
    peer = f"{row.peer.name}: {_quantity(row.peer.figure, row.unit)}" if row.peer else ""
    verdicts = (_verdict(row, target) if target else "" for target in (row.must, row.goal))
    return (f"`{name}`", row.what, _quantity(row.figure, row.unit), peer, _ratio(row), *verdicts)


def _ratio(row: Row) -> str:
    if not row.peer:
        return ""
    if isinstance(row.must, TimesFaster):
        return f"{row.speedup:.2f}x as fast"
    return f"{row.figure / row.peer.figure:.2f}x"


def _verdict(row: Row, target: Target) -> str:
    match target:
        case Under(limit):
            wanted = f"under {_quantity(limit, row.unit)}"
        case TimesFaster(factor):
            wanted = "as fast" if factor == 1 else f"{factor:g}x as fast"
        case WithinTimes(factor):
            wanted = f"within {factor:g}x"
        case Never():
            wanted = "none"
    return f"{wanted}: {'yes' if row.meets(target) else '**no**'}"


def _quantity(figure: float, unit: Unit) -> str:
    scale, suffix = next((pair for pair in SCALES[unit] if figure >= pair[0]), SCALES[unit][-1])
    three_digits = float(f"{figure / scale:.3g}")
    return f"{three_digits:,g}{suffix}"


def for_terminal(table: Sequence[Cells]) -> str:
    plain = [[cell.replace("`", "").replace("**", "") for cell in line] for line in table]
    widths = [max(map(len, column)) for column in zip(HEADER, *plain, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in [HEADER, *plain])


def update_page(name: str, lines: Sequence[Cells], methods: Mapping[str, str]) -> None:
    """Replace one benchmark's lines. `methods` has every benchmark's method, in table order."""
    page = PAGE.read_text()
    table = [_markdown(HEADER), _markdown(["---"] * len(HEADER))]
    for each in methods:
        kept = [line for line in page.splitlines() if line.startswith(f"| `{each}` |")]
        table += map(_markdown, lines) if each == name else kept
    described = [
        textwrap.fill(
            f"- `{each}`: {' '.join(method.split())}",
            width=100,
            subsequent_indent="  ",
            break_on_hyphens=False,
        )
        for each, method in methods.items()
    ]
    generated = "\n".join(["", *table, "", _machine(), "", "## Method", "", *described, "", ""])
    PAGE.write_text(GENERATED.sub(lambda _: generated, page))


def _markdown(line: Cells) -> str:
    return f"| {' | '.join(line)} |"


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"Machine: {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()}, {memory:.0f} GiB of memory, "
        f"Linux {platform.release().split('-')[0]}, Python {platform.python_version()}."
    )
