"""The teams of these tests, and the calls of their members."""

import http.client
from pathlib import Path
from typing import Any

from harness import Cluster, Node, Outcome
from tpucache import Client

TEAMS = """\
teams:
  ci:
    tokens: [ci-token]
  research:
    tokens: [research-token]
    readTokens: [guest-token]
    reads: [ci]
  rival:
    tokens: [rival-token]
admins:
  tokens: [admin-token]
"""


def write_teams(cluster: Cluster, text: str = TEAMS) -> Path:
    file = cluster.directory / "teams.yaml"
    file.write_bytes(text.encode())
    return file


class Member:
    """Whoever holds the token `NAME-token`, on a node's host."""

    def __init__(self, node: Node, name: str, address: str = "addr") -> None:
        self.node, self.token = node, f"{name}-token"
        self.env = {"TPUCACHE_TOKEN": self.token}
        self.cache = Client(getattr(node, address), self.token)

    def cli(self, *arguments: Any, env: dict | None = None, **options: Any) -> Outcome:
        return self.node.cli(*arguments, env=self.env | (env or {}), **options)

    def ask(self, *arguments: Any) -> Any:
        return self.cli(*arguments, "--json").json()

    def keys(self) -> list[str]:
        return sorted(entry["key"] for entry in self.ask("ls"))

    def browse(self, path: str) -> str:
        connection = http.client.HTTPConnection(self.node.http_addr, timeout=10)
        try:
            connection.request("GET", path, headers={"Authorization": f"Bearer {self.token}"})
            return connection.getresponse().read().decode()
        finally:
            connection.close()


def members(node: Node, *names: str, address: str = "addr") -> list[Member]:
    return [Member(node, name, address) for name in names]


def start_sharing(cluster: Cluster, count: int, *flags: Any) -> list[Node]:
    """A cluster whose nodes have the teams, and an admin's token for the harness."""
    credentials = cluster.credentials()
    file = write_teams(cluster, TEAMS.replace("[admin-token", f"[{credentials.token}, admin-token"))
    return cluster.start(count, "--teams-file", file, *flags, credentials=credentials)
