"""Mutual TLS between peers, TLS for workers, and the refusal to listen openly without them."""

import shutil
import socket
import ssl
import stat
import subprocess

import grpc
import pytest

import tpucache
from harness import MIB, Credentials, cli, free_port, keeps, program, rpc, wait_until


@pytest.fixture
def foreign(cluster):
    """Credentials from another CA."""
    return cluster.credentials("foreign")


def listen_to_peer_port(node, identity):
    """Connects with `identity`'s certificate. In TLS 1.3 a refusal comes as the first read."""
    context = ssl.create_default_context(cafile=node.credentials.ca_file)
    context.check_hostname = False
    if identity:
        context.load_cert_chain(identity.directory / "tls.crt", identity.directory / "tls.key")
    host, port = node.peer_addr.split(":")
    with context.wrap_socket(socket.create_connection((host, int(port)), timeout=10)) as tls:
        tls.settimeout(2)
        if not tls.recv(1):
            raise EOFError


@pytest.mark.system
def test_a_secured_cluster_works_across_hosts(cluster, credentials):
    first, second, third = cluster.start(3, credentials=credentials, on_hosts=True)
    value = program("step", 5 * MIB)

    first.cli("put", "step", "-", "--addr", second.tcp_addr, stdin=value)

    assert first.cli("get", "step", "-o", "-", "--addr", third.tcp_addr).stdout == value


def test_the_peer_port_wants_a_certificate_from_its_own_ca(node, credentials, foreign):
    with pytest.raises(TimeoutError):  # It is let in, and the node waits for it to speak.
        listen_to_peer_port(node, credentials)

    for identity in [None, foreign]:
        with pytest.raises(ssl.SSLError, match="ALERT"):
            listen_to_peer_port(node, identity)


@pytest.mark.system
def test_another_service_of_the_same_ca_is_neither_a_peer_nor_a_node(cluster, node, credentials):
    service = Credentials(shutil.copytree(credentials.directory, cluster.directory / "billing"))
    issue = (
        "openssl req -x509 -CA ca.crt -CAkey ca.key -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
        "-noenc -keyout tls.key -out tls.crt -subj /CN=billing -addext basicConstraints=CA:FALSE "
        "-addext subjectAltName=DNS:billing,IP:127.0.0.1 "
        "-addext extendedKeyUsage=serverAuth,clientAuth"
    )
    subprocess.run(issue.split(), cwd=service.directory, check=True, capture_output=True)

    with pytest.raises((ssl.SSLError, ConnectionError, EOFError)):
        listen_to_peer_port(node, service)
    assert "tpucache" in cli(*cluster.define(credentials=service).arguments, expect=None).stderr

    tls = ("-cert", service.directory / "tls.crt", "-key", service.directory / "tls.key")
    address = f"127.0.0.1:{free_port()}"
    server = cluster.spawn("service", "openssl", "s_server", "-www", "-accept", address, *tls)
    wait_until(lambda: "ACCEPT" in server.log(), "the service listens")
    assert "not valid for name" in node.cli("ls", "--addr", address, expect=3).stderr


@pytest.mark.system
def test_new_keys_are_of_the_quick_curve_and_a_ca_of_the_slow_one_goes_on(cluster, credentials):
    def openssl(words):
        return subprocess.check_output(["openssl", *words], cwd=credentials.directory, text=True)

    def curve(file):
        return openssl(["pkey", "-in", file, "-noout", "-text"]).split()[-1]

    assert curve("ca.key") == curve("tls.key") == "P-256"
    earlier = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -noenc -keyout ca.key"
    openssl([*earlier.split(), "-out", "ca.crt", "-subj", "/CN=tpucache CA"])

    cli("certs", credentials.directory)

    assert (curve("ca.key"), curve("tls.key")) == ("P-384", "P-256")
    cluster.start(2, credentials=credentials)
    cluster.check_whole()


def test_nodes_without_a_certificate_from_the_ca_cannot_join(cluster, node, credentials, foreign):
    # This one trusts the cluster, so it is the cluster that has to say no.
    foreign.ca_file.write_bytes(foreign.ca_file.read_bytes() + credentials.ca_file.read_bytes())
    outsiders = [cluster.define(join=[node], credentials=c) for c in [foreign, None]]
    for outsider in outsiders:
        outsider.start(wait=False)

    member = cluster.add(join=[node], credentials=credentials)

    cluster.settle([node, member])
    assert not any(outsider.wait_ready().has_joined for outsider in outsiders)
    keeps(lambda: node.members().keys() == {node.name, member.name}, "they stay out", seconds=1)


def test_a_node_does_not_join_a_cluster_that_it_cannot_trust(cluster, credentials, foreign):
    foreign.ca_file.write_bytes(foreign.ca_file.read_bytes() + credentials.ca_file.read_bytes())
    impostor = cluster.add(credentials=foreign)

    joiner = cluster.define(credentials=credentials).start(wait=False)

    wait_until(lambda: "certificate" in joiner.log().lower(), "the joiner says what is wrong")
    assert joiner.name not in impostor.members()


def test_a_worker_refuses_a_node_from_another_ca(node, credentials, foreign, monkeypatch):
    env = {"TPUCACHE_CA_FILE": foreign.ca_file}
    refused = node.cli("get", "key", "-o", "-", "--addr", node.tcp_addr, env=env, expect=3)
    assert "certificate" in refused.stderr.lower()

    monkeypatch.setenv("TPUCACHE_CA_FILE", str(foreign.ca_file))
    with pytest.raises(tpucache.Error, match=r"(?i)certificate"):
        tpucache.Client(node.tcp_addr, credentials.token).get("key")


def test_the_worker_port_speaks_nothing_but_tls(node, credentials):
    status = rpc.service().methods_by_name["Status"]
    with rpc.channel(node.tcp_addr) as channel:
        code = rpc.code_of(channel, status, rpc.bearer(credentials.token))
    assert code == grpc.StatusCode.UNAVAILABLE

    env = {"TPUCACHE_TOKEN": credentials.token, "TPUCACHE_ADDR": node.tcp_addr}
    assert "TPUCACHE_CA_FILE" in cli("status", env=env, expect=3).stderr


@pytest.mark.system
@pytest.mark.parametrize("port", ["tcp_addr", "peer_addr"])
def test_listening_beyond_loopback_takes_tls_and_tokens_or_insecure(cluster, credentials, port):
    host, node = cluster.network.add_host(), cluster.define()
    tls, tokens = ("--tls-dir", credentials.directory), ("--token-file", credentials.token_file)
    too_little = [(), tokens, tls] if port == "tcp_addr" else [(), tokens]

    for ip in [host.ip, "0.0.0.0"]:
        setattr(node, port, f"{ip}:{free_port()}")
        for flags in too_little:
            refused = cli(*node.arguments, *flags, enter=host.enter, expect=None, timeout=20)
            assert refused.code in {2, 3} and "--insecure" in refused.stderr

    node.host = host  # Which adds --insecure.
    setattr(node, port, f"{host.ip}:{free_port()}")
    assert node.start().status()["name"] == node.name


def test_certs_keeps_its_secrets_from_other_users(credentials, foreign):
    for name in ["ca.key", "tls.key", "token", "read-token"]:
        file = credentials.directory / name
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert file.read_bytes() != (foreign.directory / name).read_bytes()
    assert credentials.token != credentials.read_token


def test_a_key_that_does_not_fit_the_certificate_stops_the_start(cluster, credentials, foreign):
    (foreign.directory / "tls.key").replace(credentials.directory / "tls.key")

    refused = cli(*cluster.define(credentials=credentials).arguments, expect=3, timeout=20)

    assert str(credentials.directory) in refused.stderr
