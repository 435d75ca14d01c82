"""Holds up a running process's system calls with strace, as a disk that hangs or crawls does."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .process import Process
from .waiting import wait_until

SYNCS = "fsync,fdatasync"
FOR_EVER = "1000s"


@contextmanager
def delayed(
    process: Process, calls: str = SYNCS, by: str = FOR_EVER, *only: Path
) -> Iterator[None]:
    """With `only`, just the calls on those files. All that wait go on when the block ends."""
    command = [
        *("strace", "--follow-forks", "--output=/dev/null", f"--attach={process.pid}"),
        *(f"--trace={calls}", f"--inject={calls}:delay_enter={by}"),
        *(f"--trace-path={path}" for path in only),
    ]
    log_file = process.log_file.with_suffix(".strace")
    log_file.unlink(missing_ok=True)
    tracer = Process(command, log_file)
    try:
        wait_until(lambda: "attached" in tracer.log(), "strace has attached")
        yield
    finally:
        tracer.kill()
