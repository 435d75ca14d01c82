"""Runs the benchmarks, prints their tables and brings docs/performance.md up to date."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from harness import REPOSITORY

from . import (
    catalog_rows,
    crowd_rows,
    fan_out_rows,
    fetch_rows,
    fingerprint_rows,
    fleet_rows,
    jax_rows,
    manual,
    read_rows,
    rendezvous_rows,
    size_rows,
    tables,
)

SECTIONS: manual.Sections = {
    "Between hosts, on links slowed so that the network is the limit": (
        fan_out_rows.BENCHMARKS | fetch_rows.BENCHMARKS
    ),
    "On one host": read_rows.BENCHMARKS,
    "Workers that coordinate": rendezvous_rows.BENCHMARKS,
    "JAX": jax_rows.BENCHMARKS,
    "Growth": catalog_rows.BENCHMARKS | size_rows.BENCHMARKS | crowd_rows.BENCHMARKS,
    "At rest, and without a leader": fleet_rows.BENCHMARKS,
    "Fingerprints": fingerprint_rows.BENCHMARKS,
}
BENCHMARKS = {name: each for section in SECTIONS.values() for name, each in section.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Measure tpucache beside its peers. A missed target is reported, not an error.",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--print-only", action="store_true", help="leave the manual as it is")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark {', '.join(unknown)}; there are: {', '.join(BENCHMARKS)}")

    for name in arguments.names or BENCHMARKS:
        print(f"measuring {name}", file=sys.stderr)
        start = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="tpucache-bench-") as scratch:
            results = {name: list(BENCHMARKS[name](Path(scratch)))}
        print(f"{tables.for_terminal(results)}\n({time.monotonic() - start:.0f} s)\n", flush=True)
        if not arguments.print_only:
            manual.update(REPOSITORY / "docs", results, SECTIONS)


if __name__ == "__main__":
    main()
