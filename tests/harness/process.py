"""A child process that logs to a file and cannot outlive its parent."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Argument = str | int | float | Path
Variables = Mapping[str, Argument]

# The kernel sends the death signal when the forking *thread* ends, so one lasting thread forks.
_forker = ThreadPoolExecutor(1, "harness-forker")
DIE_WITH_PARENT = ("setpriv", "--pdeathsig", "KILL")


def environment(variables: Variables | None = None) -> dict[str, str]:
    """This process's environment without the user's own tpucache settings, plus `variables`."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("TPUCACHE_") or name == "TPUCACHE_LOG"
    }
    return inherited | {name: str(value) for name, value in (variables or {}).items()}


class Process:
    """A running command. `enter` is a command prefix, such as a `Host`'s."""

    def __init__(
        self,
        command: Sequence[Argument],
        log_file: Path,
        *,
        env: Variables | None = None,
        enter: Sequence[str] = (),
        piped: bool = False,
    ) -> None:
        self.log_file = log_file
        with log_file.open("ab") as log:
            self.popen = _forker.submit(
                lambda: subprocess.Popen(
                    [*enter, *DIE_WITH_PARENT, *map(str, command)],
                    env=environment(env),
                    stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                    stdout=subprocess.PIPE if piped else log,
                    stderr=log,
                    text=True,
                    start_new_session=True,
                )
            ).result()

    @property
    def pid(self) -> int:
        return self.popen.pid

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def wait(self, timeout: float = 30) -> int:
        """Wait for the exit, and return its status (the negated signal, if one ended it)."""
        return self.popen.wait(timeout)

    def kill(self) -> None:
        """kill -9, with all that the process has started."""
        # Once the process is reaped, its id may be another's.
        if self.popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.wait()

    def stop(self, timeout: float = 30) -> int:
        """SIGTERM, then wait for the exit status."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def freeze(self) -> None:
        """Stop the process in its tracks. Its connections stay open and say nothing."""
        self.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    def memory(self, field: str = "RssAnon") -> int:
        """A figure of /proc/PID/status, in bytes."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))

    def cpu_seconds(self) -> float:
        """The user and system time that it has had."""
        after_name = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        user, system = after_name[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
