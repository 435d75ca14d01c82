"""Hosts in network namespaces on one bridge, and partitions between them.

The namespaces have no names and hang on a private switch, so the machine's own network is never
touched, and they vanish with the processes that hold them. Unix sockets are files, which the
caller reaches as ever.
"""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from .process import Process

# Says when the namespace exists, then keeps it.
HOLD = ("sh", "-c", "echo ready && exec cat")

# What a slowed link lets through at once. More would hide the time that a chunk takes on each hop.
BURST_SECONDS = 0.005
SLOW_BURST_BYTES = 64 * 1024
# From 100 Mbit/s. tbf cuts up any offloaded packet that is over its burst, and on fast links all
# those pieces would keep the cores busy.
FAST_BURST_BYTES = 128 * 1024
# The longest that a packet may wait for the link. Any more are dropped.
QUEUE_LATENCY = "50ms"


class Namespace:
    """A network namespace. Put `enter` before a command to run it there."""

    def __init__(self, unshare: Sequence[str], log_file: Path) -> None:
        self._holder = Process(HOLD, log_file, enter=unshare, piped=True)
        assert self._holder.popen.stdout
        if not self._holder.popen.stdout.readline():
            raise RuntimeError(f"cannot make a network namespace: {self._holder.log()}")
        self.pid = self._holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--user", "--net"]
        self.enter.append("--preserve-credentials")
        self.ip_batch("link set lo up")

    def run(self, *command: str, stdin: str = "") -> str:
        """Run a command here, and return its output."""
        done = subprocess.run(
            [*self.enter, *command], input=stdin, text=True, capture_output=True, timeout=30
        )
        if done.returncode != 0:
            raise RuntimeError(f"`{' '.join(command)}` failed: {done.stderr}")
        return done.stdout

    def ip_batch(self, *commands: str) -> None:
        self.run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")

    def close(self) -> None:
        self._holder.kill()
        self._holder.popen.communicate()


class Host(Namespace):
    """A machine with its own loopback, and the address `ip` on the interface eth0."""

    def __init__(self, switch: Namespace, number: int, log_file: Path) -> None:
        super().__init__([*switch.enter, "unshare", "--net"], log_file)
        self.ip = f"10.77.0.{number}"
        self._switch, self._port = switch, f"port{number}"
        self._delay_line: Process | None = None
        switch.ip_batch(
            f"link add {self._port} type veth peer name eth0 netns {self.pid}",
            f"link set {self._port} master switch up",
        )
        self.ip_batch(f"address add {self.ip}/24 dev eth0", "link set eth0 up")

    def throttle(self, rate: str | None, latency: str = QUEUE_LATENCY) -> None:
        """Limit what the host receives to a rate such as "1mbit". None lifts the limit."""
        queue = _token_bucket(rate, SLOW_BURST_BYTES, latency) if rate else ["pfifo"]
        self._switch.run("tc", "qdisc", "replace", "dev", self._port, "root", *queue)

    def set_link(self, megabits: int) -> None:
        """Limit the host to so many Mbit/s in each direction."""
        least = FAST_BURST_BYTES if megabits >= 100 else SLOW_BURST_BYTES
        burst = max(least, round(megabits * 1e6 / 8 * BURST_SECONDS))
        queue = _token_bucket(f"{megabits}mbit", burst)
        self._switch.run("tc", "qdisc", "replace", "dev", self._port, "root", *queue)
        self.run("tc", "qdisc", "replace", "dev", "eth0", "root", *queue)

    def set_delay(self, seconds: float) -> None:
        """Delay each packet to or from the host, once and for all."""
        bridge, near, far = (f"{self._port}{part}" for part in "bnf")
        command = (sys.executable, Path(__file__).with_name("delay_line.py"), near, far, seconds)
        line = Process(command, self._holder.log_file, enter=self._switch.enter, piped=True)
        self._delay_line = line
        assert line.popen.stdin and line.popen.stdout and line.popen.stdout.readline(), line.log()
        self._switch.ip_batch(
            f"link add {bridge} up type bridge",
            f"link set {near} txqueuelen 10000 master {bridge} up",
            f"link set {far} txqueuelen 10000 master switch up",
            f"link set {self._port} master {bridge}",
        )
        print(file=line.popen.stdin, flush=True)

    def close(self) -> None:
        if self._delay_line:
            self._delay_line.kill()
        super().close()

    def unplug(self) -> None:
        """Pull the cable. The other hosts are told nothing."""
        self._switch.ip_batch(f"link set {self._port} nomaster")

    def plug_in(self) -> None:
        self._switch.ip_batch(f"link set {self._port} master switch")

    def traffic(self) -> tuple[int, int]:
        """The bytes that the host has received, and sent."""
        interfaces = Path(f"/proc/{self.pid}/net/dev").read_text()
        counters = interfaces.partition("eth0:")[2].split()
        return int(counters[0]), int(counters[8])

    def ignore(self, others: Iterable["Host"]) -> None:
        """Silently drop all that comes from `others`, and nothing else."""
        self._drop(f"ip saddr {other.ip}" for other in others)

    def close_port(self, address: str) -> None:
        """Silently drop all that comes for this port from other hosts. `ignore([])` opens it."""
        self._drop([f"iif eth0 tcp dport {address.rpartition(':')[2]}"])

    def _drop(self, matches: Iterable[str]) -> None:
        drops = "".join(f"{match} drop; " for match in matches)
        chain = f"chain input {{ type filter hook input priority 0; {drops}}}"
        self.run("nft", "-f", "-", stdin=f"flush ruleset\ntable ip partition {{\n{chain}\n}}\n")


class Network:
    """A switch and its hosts. A user namespace gives the right to make them without root."""

    def __init__(self, log_file: Path) -> None:
        self._log_file = log_file
        self._switch = Namespace(["unshare", "--user", "--map-root-user", "--net"], log_file)
        self._switch.ip_batch("link add switch type bridge", "link set switch up")
        self.hosts: list[Host] = []

    def add_host(self) -> Host:
        self.hosts.append(Host(self._switch, len(self.hosts) + 1, self._log_file))
        return self.hosts[-1]

    def partition(self, *side: Host) -> None:
        """Let no packet pass between these hosts and the rest. Replaces any earlier partition."""
        rest = [host for host in self.hosts if host not in side]
        for host in self.hosts:
            host.ignore(rest if host in side else side)

    def heal(self) -> None:
        self.partition()

    def close(self) -> None:
        for namespace in [*self.hosts, self._switch]:
            namespace.close()


def _token_bucket(rate: str, burst_bytes: int, latency: str = QUEUE_LATENCY) -> list[str]:
    return ["tbf", "rate", rate, "burst", str(burst_bytes), "latency", latency]
