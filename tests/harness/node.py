"""One `tpucache serve`: its addresses, its data directory, and its life and deaths."""

import contextlib
import http.client
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from .command import BINARY, Outcome, cli
from .credentials import Credentials
from .network import Host
from .ports import free_address, free_port
from .process import Argument, Process, Variables
from .waiting import wait_until

if TYPE_CHECKING:
    import tpucache


class Node:
    """A node, running or not. Attributes that are changed take effect at the next start."""

    process: Process

    def __init__(
        self,
        name: str,
        directory: Path,
        *,
        flags: Sequence[Argument] = (),
        join: Sequence[str] = (),
        env: Variables | None = None,
        host: Host | None = None,
        credentials: Credentials | None = None,
    ) -> None:
        self.name = name
        self.binary = BINARY
        self.flags = list(flags)
        self.join = list(join)
        self.env = dict(env or {})
        self.host = host
        self.credentials = credentials
        self.rlimits: dict[str, int] = {}  # By the names of prlimit's options.
        self.data_dir = directory / name
        self.socket = directory / f"{name}.sock"
        self.log_file = directory / f"{name}.log"
        self.take_new_addresses()

    def __repr__(self) -> str:
        return f"<node {self.name}>"

    def take_new_addresses(self) -> None:
        ip = self.host.ip if self.host else "127.0.0.1"
        self.tcp_addr = f"{ip}:{free_port()}"
        self.peer_addr = f"{ip}:{free_port()}"
        self.http_addr = free_address()

    @property
    def addr(self) -> str:
        """The address for local workers."""
        return f"unix://{self.socket}"

    @property
    def client_env(self) -> dict[str, Argument]:
        """The variables that point a client at this node, with the right to write."""
        secrets = self.credentials.client_env if self.credentials else {}
        return {"TPUCACHE_ADDR": self.addr, **secrets}

    @property
    def enter(self) -> list[str]:
        """The prefix that runs a command on this node's host."""
        return self.host.enter if self.host else []

    @property
    def arguments(self) -> list[Argument]:
        arguments: list[Argument] = [
            "serve",
            *("--name", self.name),
            *("--data-dir", self.data_dir),
            *("--socket", self.socket),
            *("--listen", self.tcp_addr),
            *("--peer-listen", self.peer_addr),
            *("--http-listen", self.http_addr),
        ]
        if self.join:
            arguments += ["--join", ",".join(self.join)]
        if self.credentials:
            arguments += self.credentials.node_flags
        elif self.host:
            arguments.append("--insecure")
        return arguments + self.flags

    @property
    def running(self) -> bool:
        return hasattr(self, "process") and self.process.running

    def start(self, *, wait: bool = True) -> Self:
        assert not self.running, f"{self.name} is running already"
        command = [self.binary, *self.arguments]
        if self.rlimits:
            command[:0] = ["prlimit", *(f"--{name}={most}" for name, most in self.rlimits.items())]
        self.process = Process(command, self.log_file, env=self.env, enter=self.enter)
        return self.wait_ready() if wait else self

    def wait_ready(self, timeout: float = 60) -> Self:
        wait_until(self._ready, f"{self.name} is ready", timeout)
        return self

    def _ready(self) -> bool:
        if not self.running:
            raise RuntimeError(f"{self.name} exited with {self.process.wait()}:\n{self.log()}")
        if self.host:  # Its ports are out of our reach, but its socket is not.
            return self.cli("status", expect=None).code == 0
        return self.answers("/readyz")

    def answers(self, path: str) -> bool:
        """Whether the HTTP port is open and says 200 to `path`."""
        try:
            return self.http(path)[0] == 200
        except OSError:
            return False

    def outlast_kill(self) -> None:
        """Make sure that after a kill the node knows, without a leader, what it knows now.

        How far the log is committed is written behind, at the latest with the next change.
        """
        for _ in range(2):
            self.client().remove("never stored")

    def kill(self) -> None:
        if self.running:
            self.process.kill()

    def stop(self, timeout: float = 30) -> int:
        return self.process.stop(timeout)

    def freeze(self) -> None:
        self.process.freeze()

    def thaw(self) -> None:
        self.process.thaw()

    def restart(self, *, wait: bool = True) -> Self:
        """kill -9, then start on the same data."""
        self.kill()
        return self.start(wait=wait)

    def wipe(self) -> Self:
        """kill -9 and lose the disk, as a preempted host does."""
        self.kill()
        shutil.rmtree(self.data_dir)
        return self

    def copy_data(self, name: str) -> Path:
        """A copy of the data directory beside it, as a disk's snapshot takes it."""
        running = self.running
        if running:
            self.freeze()
        copy = shutil.copytree(self.data_dir, self.data_dir.with_name(name))
        if running:
            self.thaw()
        return copy

    def restore(self, copy: Path) -> Self:
        """kill -9, and put a copy in the place of the data directory."""
        self.kill()
        shutil.rmtree(self.data_dir, ignore_errors=True)
        shutil.copytree(copy, self.data_dir)
        return self

    def cli(self, *arguments: Argument, env: Variables | None = None, **options: Any) -> Outcome:
        """Run a command against this node. The options are those of `harness.cli`."""
        return cli(*arguments, env={**self.client_env, **(env or {})}, enter=self.enter, **options)

    def client(self) -> "tpucache.Client":
        """A new Python client on this node's socket, with the right to write."""
        import tpucache  # The rest of the harness works without the package.

        return tpucache.Client(self.addr, self.credentials.token if self.credentials else None)

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = self.cli("status", "--json").json()
        return status

    def status_if_listening(self) -> dict[str, Any]:
        """Empty while the node does not listen, as when it starts again as a new member."""
        answer = self.cli("status", "--json", expect=None)
        return {} if answer.code else answer.json()

    @property
    def has_joined(self) -> bool:
        return self.status()["cluster"] is not None

    def members(self) -> dict[str, dict[str, Any]]:
        """The nodes that this one takes to be up, by name."""
        return {member["name"]: member for member in self.status()["nodes"] if member["up"]}

    def keys(self, prefix: str = "") -> list[str]:
        """The keys in this node's replica of the catalog, sorted."""
        return sorted(entry["key"] for entry in self.cli("ls", "--json", prefix).json())

    def uids(self) -> dict[str, int]:
        """The uid of each key in this node's replica."""
        return {entry["key"]: entry["uid"] for entry in self.cli("ls", "--json").json()}

    def http(self, path: str) -> tuple[int, str]:
        """The status and body of a GET on the HTTP port."""
        connection = http.client.HTTPConnection(self.http_addr, timeout=5)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def blob_files(self) -> list[Path]:
        return sorted(self.data_dir.glob("blobs/*/*"))

    def temporary_files(self) -> list[Path]:
        return sorted(self.data_dir.glob("tmp/*"))

    def disk_use(self) -> int:
        """The bytes that the data directory takes on its disk."""
        used = 0
        for file in self.data_dir.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                used += file.stat().st_blocks * 512
        return used

    def log(self) -> str:
        """All that the node has logged, over all its starts."""
        return self.log_file.read_text(errors="replace")
