"""The generated parts of docs/performance.md, its charts, and the figures that they are made of."""

import dataclasses
import inspect
import json
import os
import platform
import re
import textwrap
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from . import chart, tables
from .chart import Bar, Group
from .row import Benchmark, Peer, Results, Row, Target
from .tables import plain, quantity

Sections = Mapping[str, Mapping[str, Benchmark]]

BLOCK = re.compile(r"(<!-- bench:(\w+) -->\n).*?(<!-- bench:end -->)", re.DOTALL)
CHARTED = ("empty-slice", "peer-hit", "hit", "view", "get-and-put", "lease", "barrier")
TARGETS = {kind.__name__: kind for kind in typing.get_args(Target)}


def update(docs: Path, new: Results, sections: Sections) -> None:
    """Rewrite the page with these results. The other benchmarks keep those of their last run."""
    benchmarks = {name: each for section in sections.values() for name, each in section.items()}
    figures, page = docs / "performance.json", docs / "performance.md"
    lines = json.loads(figures.read_text()) if figures.exists() else []
    known = _load(lines) | new
    results = {name: known[name] for name in benchmarks if name in known}
    machines = {line["benchmark"]: line["machine"] for line in lines}
    machines |= dict.fromkeys(new, _machine())
    figures.write_text(_dump(results, machines))
    blocks = {
        "first_step": _first_step(results, docs),
        "fan_out": _fan_out(results, docs),
        "peers": _beside_peers(results, docs),
        "tables": "\n\n".join(_tables(results, sections)),
        "machine": "\n".join(_machines({name: machines[name] for name in results})),
        "methods": "\n".join(_method(name, benchmarks[name]) for name in results),
    }
    text = BLOCK.sub(lambda at: f"{at[1]}\n{blocks[at[2]]}\n\n{at[3]}", page.read_text())
    page.write_text(text)


def _dump(results: Results, machines: Mapping[str, str]) -> str:
    def fields(row: Row) -> dict[str, Any]:
        targets = {"must": row.must, "goal": row.goal}
        return dataclasses.asdict(row) | {
            name: target and [type(target).__name__, *dataclasses.astuple(target)]
            for name, target in targets.items()
        }

    lines = [
        {"benchmark": name, **fields(row), "machine": machines[name]}
        for name in results
        for row in results[name]
    ]
    return "[\n" + ",\n".join(map(json.dumps, lines)) + "\n]\n"


def _load(lines: list[dict[str, Any]]) -> Results:
    results: Results = {}
    for line in lines:
        peer = line["peer"] and Peer(**line["peer"])
        must, goal = (it and TARGETS[it[0]](*it[1:]) for it in (line["must"], line["goal"]))
        row = Row(line["what"], line["figure"], line["unit"], peer, must, goal, line["error"])
        results.setdefault(line["benchmark"], []).append(row)
    return results


def _first_step(results: Results, docs: Path) -> str:
    if "warm-start" not in results:
        return ""
    rows = [row for row in [*results["warm-start"], *results.get("cold-start", [])] if row.must]
    longest = max(max(row.figure, row.peer.figure) for row in rows if row.peer)
    groups = [_pair(row, longest) for row in rows]
    sentence = (
        f"An ordinary training script restarts **{rows[0].speedup:.2f} times** as fast as it does "
        "from JAX's own directory."
    )
    subtitle = "tpucache is blue. The whole process, as a mean of Flax nnx, Equinox and Keras."
    return f"{sentence}\n\n{_image(docs, 'first-step', 'Time to the first step', subtitle, groups)}"


def _fan_out(results: Results, docs: Path) -> str:
    if "fan-out" not in results:
        return ""
    at_once = results["fan-out"][0]
    assert at_once.peer
    ours = [*results["fan-out"], *results.get("fan-out-faults", [])]
    lines = [
        ("one host downloads", "from nginx", at_once.peer.figure, False),
        *((row.what, "from tpucache", row.figure, True) for row in ours if row.peer),
        *(
            (at_once.what, "from nginx", row.figure, False)
            for row in results.get("central-store", [])
        ),
    ]
    longest = max(seconds for _, _, seconds, _ in lines)
    groups = [
        Group(label, note, [Bar(seconds, quantity(seconds, "seconds"), is_ours)], longest)
        for label, note, seconds, is_ours in lines
    ]
    sentence = (
        f"Fifteen hosts fetch a program in **{at_once.ratio:.2f} times** the time of one download."
    )
    title, subtitle = "Until the last host has 42 MB", "Random bytes, on links slowed to 100 Mbit/s"
    return f"{sentence}\n\n{_image(docs, 'fan-out', title, subtitle, groups)}"


def _beside_peers(results: Results, docs: Path) -> str:
    groups = [
        _pair(row, max(row.figure, row.peer.figure))
        for name in CHARTED
        for row in results.get(name, [])
        if row.peer and row.must
    ]
    subtitle = "tpucache is blue. Shorter is better, and each pair has a scale of its own."
    return _image(docs, "peers", "Time beside each peer's", subtitle, groups) if groups else ""


def _pair(row: Row, full: float) -> Group:
    """tpucache's bar, and its peer's."""
    assert row.peer
    bars = [
        Bar(row.figure, quantity(row.figure, row.unit)),
        Bar(row.peer.figure, quantity(row.peer.figure, row.unit), ours=False),
    ]
    return Group(plain(row.what), f"beside {plain(row.peer.name)}", bars, full)


def _image(docs: Path, name: str, title: str, subtitle: str, groups: list[Group]) -> str:
    path = Path("images", f"{name}.svg")
    (docs / path.parent).mkdir(exist_ok=True)
    (docs / path).write_text(chart.svg(title, subtitle, groups))
    return f"![{title}]({path})"


def _tables(results: Results, sections: Sections) -> Iterator[str]:
    for heading, benchmarks in sections.items():
        if measured := {name: results[name] for name in benchmarks if name in results}:
            yield f"### {heading}\n\n{tables.for_manual(measured)}"


def _method(name: str, benchmark: Benchmark) -> str:
    return _item(f"`{name}`: {' '.join((inspect.getdoc(benchmark) or '').split())}")


def _machines(machines: Mapping[str, str]) -> Iterator[str]:
    for machine in dict.fromkeys(machines.values()):
        names = [f"`{name}`" for name in machines if machines[name] == machine]
        ran = "every benchmark" if len(names) == len(machines) else ", ".join(names)
        yield _item(f"A machine with {machine} ran {ran}.")


def _item(text: str) -> str:
    return textwrap.fill(f"- {text}", 100, subsequent_indent="  ", break_on_hyphens=False)


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    congestion = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    return (
        f"{len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()}, {memory:.0f} GiB of memory, "
        f"Linux {platform.release().split('-')[0]} with TCP {congestion} "
        f"and Python {platform.python_version()}"
    )
