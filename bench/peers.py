"""The servers that tpucache is measured against, from conda-forge, each set up at its best."""

import contextlib
import gzip
import json
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import valkey
from valkey.utils import LIBVALKEY_AVAILABLE

import outside
from harness import REPOSITORY, Cluster, Host, Process, free_address, in_parallel, wait_until
from harness.credentials import Credentials
from harness.process import Variables

# One process, since a master could not change to another user in the hosts' user namespace.
NGINX_CONF = """
daemon off; master_process off; user root root; pid {root}/nginx.pid;
events {{}}
http {{
    sendfile on; tcp_nopush on; access_log off; gzip_static on;
    client_body_temp_path {root}/tmp; proxy_temp_path {root}/tmp; fastcgi_temp_path {root}/tmp;
    uwsgi_temp_path {root}/tmp; scgi_temp_path {root}/tmp;
    server {{ listen 80; root {root}; {tls} }}
}}
"""
NGINX_TLS = """
    listen 443 ssl; ssl_certificate {0}/tls.crt; ssl_certificate_key {0}/tls.key;
    ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_256_GCM_SHA384;
"""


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


class Nginx:
    """Serves one value with sendfile on a host, for curl on another. It may be `gzipped` too."""

    def __init__(
        self,
        cluster: Cluster,
        host: Host,
        value: bytes,
        gzipped: bool = False,
        credentials: Credentials | None = None,
    ) -> None:
        self._bin = outside.conda("nginx", "nginx", "curl") / "bin"
        self._root = cluster.directory / "nginx"
        self._value = value
        self._target: list[str | Path] = [f"http://{host.ip}/value"]
        if credentials:
            self._target = ["https://tpucache/value", "--resolve", f"tpucache:443:{host.ip}"]
            self._target += ["--cacert", credentials.ca_file]
        self.name = f"nginx {_version(self._bin / 'nginx', '-v')}"
        self._root.mkdir()
        (self._root / "value").write_bytes(value)
        if gzipped:
            (self._root / "value.gz").write_bytes(gzip.compress(value, compresslevel=6))
        tls = NGINX_TLS.format(credentials.directory) if credentials else ""
        (self._root / "nginx.conf").write_text(NGINX_CONF.format(root=self._root, tls=tls))
        options = ("-p", self._root, "-c", "nginx.conf", "-e", "stderr")
        self.process = cluster.spawn("nginx", self._bin / "nginx", *options, enter=host.enter)
        wait_until((self._root / "nginx.pid").exists, "nginx listens")

    def curl(self, host: Host, file: Path, *options: str) -> list[str | Path]:
        """The command that downloads the value on that host."""
        curl = (self._bin / "curl", "--silent", "--show-error", "--fail", "--noproxy", "*")
        return [*host.enter, *curl, *self._target, "--output", file, *options]

    def download(self, hosts: Sequence[Host], *options: str) -> float:
        """The seconds that the slowest of the hosts takes, by curl's own clock."""

        def seconds(host: Host) -> float:
            curl = self.curl(host, self._root / host.ip, "--write-out", "%{time_total}", *options)
            return float(subprocess.check_output(curl, timeout=300))

        slowest = max(in_parallel(seconds, hosts))
        for file in (self._root / host.ip for host in hosts):
            assert file.read_bytes() == self._value
            file.unlink()
        return slowest


def jax_with_zstd() -> Variables:
    """The variables for a JAX that compresses its cache with zstd, and not with the slower zlib."""
    environment = outside.pip_environment("zstd-for-jax", "zstandard").parents[1]
    (packages,) = environment.glob("lib/python3*/site-packages")
    paths = [str(packages), str(REPOSITORY), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "JAX_PLATFORMS": "cpu"}


def _version(program: Path, option: str = "--version") -> str:
    banner = subprocess.check_output([program, option], stderr=subprocess.STDOUT, text=True)
    return str(re.findall(r"\d+\.\d+\.\d+", banner)[0])
