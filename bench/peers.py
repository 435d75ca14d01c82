"""The servers that tpucache is measured against, from conda-forge, each set up at its best."""

import contextlib
import json
import re
import subprocess
from pathlib import Path

import valkey
from valkey.utils import LIBVALKEY_AVAILABLE

import outside
from harness import Cluster, Process, free_address, wait_until


class Valkey:
    """One server on a Unix socket, without persistence, and a client with the C parser."""

    def __init__(self, cluster: Cluster) -> None:
        assert LIBVALKEY_AVAILABLE, "install valkey[libvalkey]: the Python parser is a weak peer"
        program = outside.conda("valkey", "valkey-server") / "bin/valkey-server"
        socket = cluster.directory / "valkey.sock"
        self.name = f"Valkey {_version(program)}"
        self.process = cluster.spawn(
            "valkey",
            program,
            *("--port", 0, "--unixsocket", socket),
            *("--save", "", "--dir", cluster.directory),
            *("--proto-max-bulk-len", "2gb", "--client-query-buffer-limit", "2gb"),
        )
        wait_until(lambda: "Ready to accept" in self.process.log(), "Valkey listens")
        # Without the pool, a call saves a check-out and a poll of the connection.
        self.client = valkey.Valkey(unix_socket_path=str(socket), single_connection_client=True)


class Etcd:
    """Three members on loopback with the default settings, on the same disk as the nodes."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._bin = outside.conda("etcd", "etcd") / "bin"
        self._peer_urls = {free_address(): f"http://{free_address()}" for _ in range(3)}
        self.name = f"etcd {_version(self._bin / 'etcd')}"
        self.processes: dict[str, Process] = {}
        for member in self._peer_urls:
            self.start(member)

    def start(self, member: str) -> None:
        """Start the member with this client address, on its old data if it has any."""
        everyone = ",".join(f"{name}={url}" for name, url in self._peer_urls.items())
        self.processes[member] = self._cluster.spawn(
            "etcd",
            self._bin / "etcd",
            *("--name", member, "--data-dir", self._cluster.directory / f"etcd-{member}"),
            *("--listen-client-urls", f"http://{member}"),
            *("--advertise-client-urls", f"http://{member}"),
            *("--listen-peer-urls", self._peer_urls[member]),
            *("--initial-advertise-peer-urls", self._peer_urls[member]),
            *("--initial-cluster", everyone),
        )

    def members(self) -> list[str]:
        """Wait until all three follow one leader. Returns their addresses, the leader's first."""
        return wait_until(self._members_if_agreed, "etcd has a leader")

    def _members_if_agreed(self) -> list[str] | None:
        endpoints = f"--endpoints={','.join(self.processes)}"
        command = [str(self._bin / "etcdctl"), endpoints, "endpoint", "status", "-w", "json"]
        with contextlib.suppress(subprocess.CalledProcessError):
            answers = json.loads(subprocess.check_output(command, timeout=30))
            leaders = {answer["Status"].get("leader") for answer in answers}
            for answer in answers:
                if leaders == {answer["Status"]["header"]["member_id"]}:
                    return sorted(self.processes, key=lambda member: member != answer["Endpoint"])
        return None


def _version(program: Path) -> str:
    banner = subprocess.check_output([program, "--version"], text=True, timeout=30)
    return str(re.findall(r"\d+\.\d+\.\d+", banner)[0])
