"""Runs the benchmarks, prints their tables and brings docs/performance.md up to date."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from harness import REPOSITORY

from . import manual, tables
from .sections import BENCHMARKS, CHOICES, SECTIONS


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Measure tpucache beside its peers. A missed target is reported, not an error.",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(CHOICES)}")
    parser.add_argument("--print-only", action="store_true", help="leave the manual as it is")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in CHOICES]:
        parser.error(f"no benchmark {', '.join(unknown)}; there are: {', '.join(CHOICES)}")

    picked = [name for choice in arguments.names for name in CHOICES[choice]]
    for name in picked or BENCHMARKS:
        print(f"measuring {name}", file=sys.stderr)
        start = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="tpucache-bench-") as scratch:
            results = {name: list(BENCHMARKS[name](Path(scratch)))}
        print(f"{tables.for_terminal(results)}\n({time.monotonic() - start:.0f} s)\n", flush=True)
        if not arguments.print_only:
            manual.update(REPOSITORY / "docs", results, SECTIONS)


if __name__ == "__main__":
    main()
