"""Kills a node right after each of the system calls by which it changes its data directory.

strace can inject a signal, but counts calls thread by thread, and a write passes through several.
So the counting is done here, on its output. Each line of that is padded to more than a pipe holds,
which keeps the call from returning until the line has been read.
"""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator

import tpucache
from harness import BINARY, Node, Process

CALLS = "/^(open|p?write|f(data)?sync|ftruncate|fallocate|rename|link|unlink|mkdir|rmdir)"
STRACE = (
    *("strace", "--daemonize", "--follow-forks", "--seccomp-bpf", f"--trace={CALLS}"),
    *("--quiet=all", "--signal=none", "--successful-only", "--decode-fds=path"),
    *("--string-limit=0", f"--columns={1 << 17}", "--output=/dev/stdout"),
)
LONGEST_CALL = 1000
RANDOM_NAME = re.compile(r"\.tmp\w+|\b[\da-f][\da-f-]*\b")


class Crashes:
    """A step is a call, its files and its count, such as "fsync /blobs/* #2".

    Steps that `ignoring` matches do not count, nor do any before the first that `after` matches.
    """

    def __init__(self, node: Node, *, after: str = "", ignoring: str = "$^") -> None:
        self._node, self._after, self._ignoring = node, after, ignoring
        self._tried: list[str] = []

    def during(self, work: Callable[[], object], reset: Callable[[], object]) -> Iterator[None]:
        """Starts the node and does `work`, until a life has no step left to be killed at.

        Yields after each kill.
        """
        while True:
            self._node.kill()
            reset()
            if not self._dies_during(work):
                return
            print("killed after", self._tried[-1])
            yield

    def check_covered(self, *patterns: str) -> None:
        for pattern in patterns:
            assert any(re.match(pattern, step) for step in self._tried), f"no kill at {pattern}"

    def _dies_during(self, work: Callable[[], object]) -> bool:
        node, kills = self._node, len(self._tried)
        node.process = Process([*STRACE, BINARY, *node.arguments], node.log_file, piped=True)
        killer = threading.Thread(target=self._kill_at_a_new_step, args=[node.process])
        killer.start()
        try:
            node.wait_ready()
            work()
        except (RuntimeError, tpucache.Unavailable):
            if len(self._tried) == kills:
                raise
        finally:
            node.kill()
            killer.join()
        return len(self._tried) > kills

    def _kill_at_a_new_step(self, process: Process) -> None:
        seen: Counter[str] = Counter()
        with process.popen.stdin, process.popen.stdout as trace:
            while line := trace.readline(LONGEST_CALL):
                change = self._change(line)
                if change and (seen or re.match(self._after, change)):
                    seen[change] += 1
                    if (step := f"{change} #{seen[change]}") not in self._tried:
                        self._tried.append(step)
                        return process.kill()
                trace.readline()

    def _change(self, line: str) -> str | None:
        """What a line of strace's says was done to the data directory, if anything."""
        files = re.findall(rf'{re.escape(str(self._node.data_dir))}(/[^>"]*|)[>"]', line)
        if not files or (" open" in line and "O_CREAT" not in line):
            return None
        call = line.split()[1].partition("(")[0]
        change = " ".join([call, *(RANDOM_NAME.sub("*", file) or "/" for file in files)])
        return None if re.match(self._ignoring, change) else change
