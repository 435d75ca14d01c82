"""Runs the benchmarks, prints their table and brings docs/performance.md up to date."""

import argparse
import inspect
import sys
import tempfile
from pathlib import Path

from . import (
    fan_out_rows,
    fetch_rows,
    fingerprint_rows,
    fleet_rows,
    jax_rows,
    read_rows,
    rendezvous_rows,
    report,
    size_rows,
)

BENCHMARKS = {
    **fan_out_rows.BENCHMARKS,
    **fetch_rows.BENCHMARKS,
    **size_rows.BENCHMARKS,
    **read_rows.BENCHMARKS,
    **fleet_rows.BENCHMARKS,
    **fingerprint_rows.BENCHMARKS,
    **rendezvous_rows.BENCHMARKS,
    **jax_rows.BENCHMARKS,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Measure tpucache beside its peers. A missed target is reported, not an error.",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--print-only", action="store_true", help="leave the manual as it is")
    arguments = parser.parse_args()
    names = arguments.names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"no benchmark {', '.join(unknown)}; there are: {', '.join(BENCHMARKS)}")

    methods = {name: inspect.getdoc(benchmark) or "" for name, benchmark in BENCHMARKS.items()}
    table = []
    for name in names:
        print(f"measuring {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="tpucache-bench-") as scratch:
            lines = [report.cells(name, row) for row in BENCHMARKS[name](Path(scratch))]
        if not arguments.print_only:
            report.update_page(name, lines, methods)
        table += lines
    print(report.for_terminal(table))


main()
