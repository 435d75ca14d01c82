"""A scratch folder with the nodes, workers and hosts that live in it, and their clean-up."""

import itertools
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from .credentials import Credentials
from .network import Host, Network
from .node import Node
from .process import Argument, Process, Variables
from .waiting import wait_until
from .worker import Worker


class Cluster:
    """Ends all that it started when its `with` block ends. After a failure the logs are kept."""

    def __init__(self) -> None:
        # A socket's path must fit in 108 bytes, which pytest's own folders do not allow.
        self.directory = Path(tempfile.mkdtemp(prefix="tpucache-"))
        self.nodes: list[Node] = []
        self._processes: list[Process] = []
        self._numbers = itertools.count(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        failed = isinstance(error, Exception)
        if failed:
            print(self.log_tails(), file=sys.stderr)
        self.close(keep_logs=failed)

    @cached_property
    def network(self) -> Network:
        return Network(self.directory / "network.log")

    def credentials(self, name: str = "certs") -> Credentials:
        """A new CA, certificate and pair of tokens."""
        return Credentials.create(self.directory / name)

    def define(
        self,
        *flags: Argument,
        name: str | None = None,
        join: Sequence[Node] | None = None,
        env: Variables | None = None,
        host: Host | None = None,
        credentials: Credentials | None = None,
    ) -> Node:
        """A node that is not started yet. It joins all earlier nodes, unless `join` names others.

        The first node, or one with `join=[]`, founds a cluster.
        """
        node = Node(
            name or f"n{len(self.nodes) + 1}",
            self.directory,
            flags=flags,
            join=[peer.peer_addr for peer in (self.nodes if join is None else join)],
            env=env,
            host=host,
            credentials=credentials,
        )
        self.nodes.append(node)
        return node

    def add(self, *flags: Argument, **options: Any) -> Node:
        """`define` a node, start it, and wait until it serves."""
        return self.define(*flags, **options).start()

    def start(
        self, count: int, *flags: Argument, on_hosts: bool = False, **options: Any
    ) -> list[Node]:
        """Start `count` more nodes and `settle`. With `on_hosts`, each has a namespace."""
        nodes = [
            self.define(*flags, host=self.network.add_host() if on_hosts else None, **options)
            for _ in range(count)
        ]
        nodes[0].start()
        for node in nodes[1:]:
            node.start(wait=False)
        for node in nodes[1:]:
            node.wait_ready()
        self.settle()
        return nodes

    def __getitem__(self, name: str) -> Node:
        return {node.name: node for node in self.nodes}[name]

    @property
    def running(self) -> list[Node]:
        return [node for node in self.nodes if node.running]

    def leader(self, among: Sequence[Node] | None = None, timeout: float = 30) -> Node:
        """Wait until the nodes (by default, all that run) follow one of themselves."""
        nodes = among or self.running
        return wait_until(lambda: _agreed_leader(nodes), f"{nodes} agree on a leader", timeout)

    def voters(self) -> list[Node]:
        """The nodes that vote, the leader first."""
        leader = self.leader()
        others = [self[name] for name in leader.status()["voters"] if name != leader.name]
        return [leader, *others]

    def mirrors(self) -> list[Node]:
        voters = self.voters()
        return [node for node in self.running if node not in voters]

    def elections(self) -> int:
        """How many times a node has begun to lead, the founding included."""
        return sum(len(re.findall(r"\bleading term=", node.log())) for node in self.nodes)

    def settle(self, among: Sequence[Node] | None = None, timeout: float = 60) -> Node:
        """Wait until the nodes are all up and fill every voter's seat. Returns their leader."""
        nodes = among or self.running
        return wait_until(lambda: _settled_leader(nodes), f"{nodes} have their voters", timeout)

    def check_whole(self, among: Sequence[Node] | None = None) -> None:
        """The nodes are one cluster in one epoch: each takes a write, and all replicas agree."""
        nodes = among or self.running
        self.settle(nodes)
        assert len({str((s["cluster"], s["epoch"])) for s in map(Node.status, nodes)}) == 1
        probes = {f"probe/{next(self._numbers)}": node for node in nodes}
        for key, node in probes.items():
            node.cli("put", key, "-", stdin=key.encode())
        for key in probes:
            assert nodes[0].cli("get", key, "-o", "-").text == key
            nodes[0].cli("rm", key)

        def replicas_agree() -> bool:
            # The leader may yet forget entries that have lost every copy, so all are read anew.
            first, *others = map(Node.uids, nodes)
            return all(catalog == first for catalog in others)

        wait_until(replicas_agree, "the replicas agree")

    def replace(self, node: Node) -> Node:
        """Wipe a node and start it again under its name and addresses, as a joiner."""
        node.wipe().join = [peer.peer_addr for peer in self.nodes if peer is not node]
        return node.start()

    def spawn(self, name: str, *command: Argument, **options: Any) -> Process:
        """Start any program. The options are those of `Process`."""
        self._processes.append(Process(command, self._log_file(name), **options))
        return self._processes[-1]

    def worker(
        self,
        node: Node | None,
        program: Path | str,
        *arguments: Argument,
        env: Variables | None = None,
        python: Path | str = sys.executable,
    ) -> Worker:
        """Start a Python program on `node`'s host, with TPUCACHE_ADDR pointing at the node."""
        worker = Worker(
            program,
            arguments,
            self._log_file("worker"),
            env={**(node.client_env if node else {}), **(env or {})},
            enter=node.enter if node else (),
            python=python,
        )
        self._processes.append(worker)
        return worker

    def _log_file(self, name: str) -> Path:
        return self.directory / f"{name}-{next(self._numbers)}.log"

    def log_tails(self, lines: int = 40) -> str:
        """The end of every log that is not empty."""
        tails = [
            f"--- {file}\n" + "".join(text.splitlines(keepends=True)[-lines:])
            for file in sorted(self.directory.glob("*.log"))
            if (text := file.read_text(errors="replace"))
        ]
        return "\n".join(tails)

    def close(self, *, keep_logs: bool = False) -> None:
        for process in self._processes:
            process.kill()
        for node in self.nodes:
            node.kill()
        if "network" in vars(self):
            self.network.close()
        if keep_logs:
            for folder in filter(Path.is_dir, self.directory.iterdir()):
                shutil.rmtree(folder)
        else:
            shutil.rmtree(self.directory)


def _statuses(nodes: Sequence[Node]) -> dict[str, dict[str, Any]]:
    """By name. Empty unless all nodes listen."""
    statuses = {node.name: node.status_if_listening() for node in nodes}
    return statuses if all(statuses.values()) else {}


def _agreed_leader(nodes: Sequence[Node]) -> Node | None:
    named = {status["leader"] for status in _statuses(nodes).values()}
    return next((node for node in nodes if named == {node.name}), None)


def _settled_leader(nodes: Sequence[Node]) -> Node | None:
    statuses = _statuses(nodes)
    leading = [name for name, status in statuses.items() if status["role"] == "leader"]
    leader = next((node for node in nodes if node.name in leading), None)
    if leader is None:
        return None
    view = statuses[leader.name]
    up = [member for member in view["nodes"] if member["up"]]
    stable = sum(member["stable"] for member in up)
    seats = 5 if stable >= 5 else 3 if len(nodes) >= 3 else 1
    voting = sorted(name for name, status in statuses.items() if status["role"] != "mirror")
    settled = (
        {status["id"] for status in statuses.values()} <= {member["id"] for member in up}
        and len(voting) >= seats
        and all(
            status["leader"] == leader.name and sorted(status["voters"]) == voting
            for status in statuses.values()
        )
    )
    return leader if settled else None
