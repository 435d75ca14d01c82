"""A Python program in a process of its own, spoken to in lines."""

import queue
import sys
import textwrap
import threading
from collections.abc import Sequence
from pathlib import Path

from .process import Argument, Process, Variables


class Worker(Process):
    """Runs `program`, a script's path or its source. What it writes to stderr goes to the log."""

    def __init__(
        self,
        program: Path | str,
        arguments: Sequence[Argument],
        log_file: Path,
        *,
        env: Variables | None = None,
        enter: Sequence[str] = (),
        python: Path | str = sys.executable,
    ) -> None:
        script = [str(program)] if isinstance(program, Path) else ["-c", textwrap.dedent(program)]
        command = [python, "-u", *script, *arguments]
        super().__init__(command, log_file, env=env, enter=enter, piped=True)
        self._lines: queue.Queue[str | None] = queue.Queue()
        threading.Thread(target=self._collect_lines, daemon=True).start()

    def _collect_lines(self) -> None:
        assert self.popen.stdout
        with self.popen.stdout as output:
            for line in output:
                self._lines.put(line.removesuffix("\n"))
        self._lines.put(None)

    def _next_line(self, timeout: float) -> str | None:
        try:
            line = self._lines.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError(f"{self.log_file.stem} said nothing for {timeout} s") from None
        if line is None:
            self._lines.put(None)  # The end of the output stays the end.
        return line

    @property
    def has_spoken(self) -> bool:
        """Whether `read_line` would return, or fail, at once."""
        return not self._lines.empty()

    def read_line(self, timeout: float = 30) -> str:
        """The next line that the program prints."""
        line = self._next_line(timeout)
        if line is None:
            raise EOFError(f"{self.log_file.stem} exited with {self.wait()}:\n{self.log()}")
        return line

    def write_line(self, line: str = "") -> None:
        """Answer the program's `input()`."""
        print(line, file=self.popen.stdin, flush=True)

    def finish(self, timeout: float = 60) -> list[str]:
        """Wait for a successful exit, and return the lines that were not read yet."""
        code = self.wait(timeout)
        if code != 0:
            raise AssertionError(f"{self.log_file.stem} exited with {code}:\n{self.log()}")
        return list(iter(lambda: self._next_line(timeout), None))
