"""`serve` without flags, and `run`. Each test has its own network and home folder."""

import socket
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import BINARY, Cluster, Host, cli, wait_until


@dataclass
class Laptop:
    """A host where the default ports and folders are free, and nobody's real ones."""

    cluster: Cluster
    host: Host
    home: Path

    @property
    def options(self):
        env = {"HOME": self.home, "XDG_CACHE_HOME": self.home / ".cache"}
        return {"env": env, "enter": self.host.enter}

    def cli(self, *arguments, **options):
        return cli(*arguments, **self.options, **options)

    def spawn(self, *arguments):
        return self.cluster.spawn(arguments[0], BINARY, *arguments, **self.options)

    def has_node(self):
        return self.cli("status", expect=None).code == 0

    def serve(self):
        process = self.spawn("serve")
        wait_until(self.has_node, "the node serves")
        return process

    def listening(self):
        lines = self.host.run("ss", "--no-header", "--listening", "--tcp", "--udp", "--numeric")
        return sorted(line.split()[4] for line in lines.splitlines())

    def run_until_told(self, name):
        """A `run` whose command waits for the file `name`, and then puts the key `name`."""
        script = 'echo started; until [ -e "$1" ]; do sleep 0.05; done; echo | "$0" put "$2" -'
        process = self.spawn("run", "--", "sh", "-c", script, BINARY, self.home / name, name)
        wait_until(lambda: "started" in process.log(), "the command has started")
        return process


@pytest.fixture
def laptop(cluster):
    home = cluster.directory / "home"
    home.mkdir()
    return Laptop(cluster, cluster.network.add_host(), home)


def test_serve_and_its_clients_need_no_flags(laptop):
    process = laptop.serve()

    laptop.cli("put", "key", "-", stdin=b"value")

    assert laptop.cli("get", "key", "-o", "-", "--addr", "127.0.0.1:7700").stdout == b"value"
    python = "import tpucache; print(tpucache.Client().get('key').decode())"
    worker = laptop.cluster.worker(None, python, env=laptop.options["env"])
    assert worker.finish() == ["value"]
    assert laptop.listening() == ["127.0.0.1:7700", "127.0.0.1:7701", "127.0.0.1:7702"]
    assert (laptop.home / ".cache" / "tpucache" / "tpucache.sock").is_socket()
    status = laptop.cli("status", "--json").json()
    assert (status["name"], status["capacity"]) == (socket.gethostname(), 20 << 30)
    assert "WARN" not in process.log()


def test_without_a_node_a_command_says_how_to_start_one(laptop):
    assert "tpucache serve" in laptop.cli("ls", expect=3).stderr


def test_run_starts_a_node_that_opens_no_port_and_goes_after_the_command(laptop):
    run = laptop.run_until_told("first")

    assert laptop.has_node()
    assert laptop.listening() == []

    (laptop.home / "first").touch()
    assert run.wait() == 0
    wait_until(lambda: not laptop.has_node(), "the node has gone")


def test_run_uses_the_node_that_is_there_and_leaves_it_running(laptop):
    laptop.serve()

    address = laptop.cli("run", "--", "printenv", "TPUCACHE_ADDR").text.strip()

    assert address == f"unix://{laptop.home}/.cache/tpucache/tpucache.sock"
    assert laptop.has_node()
