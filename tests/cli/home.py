"""A user with a home folder of their own, who types `tpucache run`."""

import contextlib
import os
import signal
from dataclasses import dataclass, field
from pathlib import Path

from harness import BINARY, Cluster, Process, cli, wait_until

# As a container's first process: all that it has started is killed when it ends.
CONTAINER = ("unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc")


@dataclass
class Home:
    cluster: Cluster
    path: Path
    env: dict = field(default_factory=dict)

    @property
    def data_dir(self) -> Path:
        return self.path / ".cache" / "tpucache"

    @property
    def variables(self) -> dict:
        folders = {"HOME": self.path, "XDG_CACHE_HOME": "", "TMPDIR": self.cluster.directory}
        return {**folders, "PATH": f"{BINARY.parent}:{os.environ['PATH']}", **self.env}

    def cli(self, *arguments, **options):
        return cli(*arguments, env=self.variables, **options)

    def run(self, *flags, sh: str, **options):
        return self.cli("run", *flags, "--", "sh", "-c", sh, **options)

    def ask(self, *arguments):
        return self.cli("run", "--", BINARY, *arguments, "--json").json()

    def keys(self) -> list[str]:
        return [entry["key"] for entry in self.ask("ls")]

    def start(self, *command) -> Process:
        """Returns once the command has printed `started`."""
        process = self.cluster.spawn("run", *command, env=self.variables)
        wait_until(lambda: "started" in process.log(), "the command has started")
        return process

    def run_until_told(self, name: str, *flags) -> Process:
        """A `run` whose command waits for `tell(name)`, and then puts the key `name`."""
        script = (
            'echo started; until [ -e ~/"$0" ]; do sleep 0.05; done; echo | tpucache put "$0" -'
        )
        return self.start(BINARY, "run", *flags, "--", "sh", "-c", script, name)

    def tell(self, name: str) -> None:
        (self.path / name).touch()

    def has_node(self) -> bool:
        return self.cli("status", expect=None).code == 0

    def standbys(self) -> list[int]:
        """The detached processes of this test's runs, of which one is the node."""
        start = b"tpucache-node\0" + bytes(self.cluster.directory)
        found = []
        for command_line in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if command_line.read_bytes().startswith(start):
                    found.append(int(command_line.parent.name))
        return found

    def await_no_node(self) -> None:
        wait_until(lambda: not self.standbys(), "the node has gone")

    def close(self) -> None:
        for standby in self.standbys():
            with contextlib.suppress(ProcessLookupError):
                os.kill(standby, signal.SIGKILL)
        self.await_no_node()
