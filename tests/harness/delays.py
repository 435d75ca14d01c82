"""Holds up a running process's system calls with strace, as a disk that hangs or crawls does."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from .process import Process
from .waiting import wait_until

SYNCS = "fsync,fdatasync"
FOR_EVER = "1000s"


def delayed(
    process: Process, calls: str = SYNCS, by: str = FOR_EVER
) -> AbstractContextManager[Process]:
    """All calls that wait go on when the block ends."""
    return _traced(
        process, "--output=/dev/null", f"--trace={calls}", f"--inject={calls}:delay_enter={by}"
    )


def unreadable(process: Process, *files: Path) -> AbstractContextManager[Process]:
    """The files are not in memory, and their disk hangs. The tracer's log lists the reads.

    To drop a file from the page cache would not do. A `preadv2` that may not wait still starts the
    read, and a sound disk sometimes finishes it before the call returns.
    """
    return _traced(
        process,
        *(f"--trace-path={path}" for path in files),
        "--trace=pread64,preadv2",
        *(f"--inject=pread64:delay_enter={FOR_EVER}", "--inject=preadv2:error=EAGAIN"),
    )


@contextmanager
def _traced(process: Process, *options: str) -> Iterator[Process]:
    command = ["strace", "--follow-forks", f"--attach={process.pid}", *options]
    log_file = process.log_file.with_suffix(".strace")
    log_file.unlink(missing_ok=True)
    tracer = Process(command, log_file)
    try:
        wait_until(lambda: "attached" in tracer.log(), "strace has attached")
        yield tracer
    finally:
        tracer.kill()
