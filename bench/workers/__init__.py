"""The programs that benchmarks run in processes of their own. Each answers a line with a line."""

from collections.abc import Sequence
from pathlib import Path

from harness import Worker

from ..timing import Sample

WORKERS = Path(__file__).parent


def ask_all(workers: Sequence[Worker], line: str) -> list[str]:
    """Set all the workers off at once, and wait for their answers."""
    for worker in workers:
        worker.write_line(line)
    return [worker.read_line(timeout=120) for worker in workers]


def sample_of(worker: Worker, line: str) -> Sample:
    """A sample that the worker times by itself."""
    return lambda: float(ask_all([worker], line)[0])
