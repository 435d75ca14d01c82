"""The command line: plays a schedule and checks its history, or checks a saved one again."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from . import history, schedule
from .clients import Load
from .report import Report
from .run import HISTORY, run


def main() -> bool:
    parser = argparse.ArgumentParser(
        prog="python -m chaos",
        description="Run clients on five nodes under faults, and check all that they saw.",
    )
    parser.add_argument("--seconds", type=_positive, default=60, help="at least this long (60)")
    parser.add_argument("--seed", type=int, help="chooses the faults and the calls (random)")
    parser.add_argument("--rate", type=_positive, default=Load.rate, help="steps a second (40)")
    parser.add_argument("--bucket", action="store_true", help="give the nodes an object store")
    parser.add_argument("--keep", action="store_true", help="keep history and logs after a pass")
    parser.add_argument("--check", type=Path, metavar="HISTORY", help="only check a saved history")
    parser.add_argument("flags", nargs="*", metavar="-- FLAG", help="more flags for every node")
    options = parser.parse_args()
    if options.check:
        try:
            saved = history.read(options.check)
        except (OSError, ValueError) as error:
            parser.error(f"{error}; a run leaves its history in {HISTORY}")
        return _check(saved)

    seed = random.randrange(1_000_000) if options.seed is None else options.seed
    plan = schedule.plan(seed, options.seconds)
    folder = Path(tempfile.mkdtemp(prefix=f"tpucache-chaos-{seed}-"))
    print(f"Seed {seed}: {plan.voters} voters, {len(plan.episodes)} episodes.\n", flush=True)
    if options.bucket:
        (folder / "bucket").mkdir()
        options.flags += ["--object-store", (folder / "bucket").as_uri()]
    completed = False
    try:
        run(plan, Load(options.rate), folder, options.flags)
        completed = True
    except (Exception, KeyboardInterrupt):
        traceback.print_exc()
    passed = _check(history.read(folder / HISTORY)) and completed
    print(f"\n{'Passed' if passed else 'FAILED'} with seed {seed}, for {plan.seconds:g} seconds.")
    if passed and not options.keep:
        shutil.rmtree(folder)
    else:
        print(f"The history and the logs are in {folder}")
    return passed


def _check(saved: history.History) -> bool:
    report = Report(saved)
    print(report)
    return report.passed


def _positive(text: str) -> float:
    if not 0 < (number := float(text)) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return number


signal.signal(signal.SIGTERM, signal.default_int_handler)
sys.exit(0 if main() else 1)
