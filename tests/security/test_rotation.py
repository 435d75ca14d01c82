"""Tokens and certificates change under running nodes, and no secret reaches a log."""

import shutil
import ssl

import pytest

import tpucache
from harness import Credentials, cli, keeps, wait_until
from harness.ledger import Ledger

LOGGING_WORKER = """
import logging, tpucache

logging.basicConfig(level=logging.DEBUG)
cache = tpucache.Client()
cache.get_or_compile("new", bytes)
logging.info("%r", cache)
"""


def accepts(cache):
    try:
        return cache.get("key") == b"value"
    except tpucache.PermissionDenied:
        return False


def shows(address, certificate_file):
    host, port = address.split(":")
    shown = ssl.get_server_certificate((host, int(port)), timeout=10)
    return shown.split() == certificate_file.read_text().split()


@pytest.mark.parametrize("address", ["addr", "tcp_addr"], ids=["socket", "tcp"])
def test_a_token_is_added_and_the_old_one_revoked_even_on_open_connections(
    node, credentials, address
):
    old_token = credentials.token
    old, new = (tpucache.Client(getattr(node, address), token) for token in [old_token, "new"])
    assert accepts(old) and not accepts(new)

    credentials.token_file.write_text(f"new\n{old_token}\n")
    wait_until(lambda: accepts(new), "the new token works")
    assert accepts(old)

    credentials.token_file.write_text("new\n")
    wait_until(lambda: not accepts(old), "the old token is refused")
    assert accepts(new)


def test_an_emptied_read_token_file_does_not_keep_an_old_write_token_alive(node, credentials):
    old = node.client()

    credentials.read_token_file.write_text("")
    credentials.token_file.write_text("new\n")

    wait_until(lambda: not accepts(old), "the old token is refused")
    assert accepts(node.client())


def test_a_running_client_follows_its_token_file(node, credentials, monkeypatch):
    monkeypatch.setenv("TPUCACHE_TOKEN_FILE", str(credentials.token_file))
    cache, stale = tpucache.Client(node.addr), node.client()
    assert accepts(cache)

    credentials.token_file.write_text("new\n")

    wait_until(lambda: not accepts(stale), "the old token is refused")
    wait_until(lambda: accepts(cache), "the client shows the new token")


def test_files_caught_half_written_neither_open_the_node_nor_close_it(node, credentials):
    token = credentials.token

    credentials.token_file.write_text("")
    (credentials.directory / "tls.crt").write_text("-----BEGIN CERT")

    def unchanged():
        return accepts(tpucache.Client(node.tcp_addr, token)) and not accepts(
            tpucache.Client(node.tcp_addr)
        )

    keeps(unchanged, "the last good files are in force", seconds=2.5)


def test_certs_renews_the_certificate_of_a_running_node(node, credentials):
    kept = [credentials.ca_file, credentials.token_file, credentials.read_token_file]
    certificate = credentials.directory / "tls.crt"
    before = {file: file.read_bytes() for file in [*kept, certificate]}

    Credentials.create(credentials.directory)

    assert [file for file in before if file.read_bytes() == before[file]] == kept
    wait_until(lambda: shows(node.tcp_addr, certificate), "the node shows the new certificate")
    assert accepts(tpucache.Client(node.tcp_addr, credentials.token))


def test_a_cluster_moves_to_a_new_ca_without_a_restart_or_a_refused_write(cluster, credentials):
    nodes = cluster.start(3, credentials=credentials)
    new = cluster.credentials("new")
    old = Credentials(shutil.copytree(credentials.directory, cluster.directory / "old"))

    def trust(*authorities):
        """Comes with a fresh certificate, which shows when the nodes have reread their files."""
        credentials.ca_file.write_bytes(b"".join(ca.ca_file.read_bytes() for ca in authorities))
        Credentials.create(new.directory)
        for name in ["tls.crt", "tls.key"]:
            shutil.copy(new.directory / name, credentials.directory)
        wait_until(
            lambda: all(shows(node.tcp_addr, new.directory / "tls.crt") for node in nodes),
            "all show the new certificate",
        )

    with Ledger(nodes[1]) as ledger:
        trust(old, new)
        trust(new)
        # It trusts the new CA alone, and has to dial and be dialled.
        cluster.start(1, credentials=new)
        ledger.wait_for_progress()

    assert ledger.refused == []
    ledger.check(cluster.nodes[-1])
    shutil.copy(new.ca_file, old.ca_file)
    outdated = cluster.add(credentials=old)
    keeps(lambda: not outdated.has_joined, "the old CA is worthless", seconds=1)


def test_no_secret_reaches_a_log_or_a_message(cluster, credentials):
    verbose = {"TPUCACHE_LOG": "trace"}
    nodes = cluster.start(2, credentials=credentials, env=verbose)
    tokens = [credentials.token, credentials.read_token, "a-mistyped-secret", "a-rotated-secret"]
    outcomes = [cli("certs", credentials.directory)]

    for token in tokens:
        for address in [nodes[0].addr, nodes[1].tcp_addr]:
            env = verbose | {
                "TPUCACHE_ADDR": address,
                "TPUCACHE_TOKEN": token,
                "TPUCACHE_CA_FILE": credentials.ca_file,
            }
            for command in ["put key -", "get key -o -", "status", "status --json", "ls --help"]:
                outcomes.append(cli(*command.split(), env=env, expect=None))
            cluster.worker(None, LOGGING_WORKER, env=env).finish()
    credentials.token_file.write_text(f"{tokens[-1]}\n")
    wait_until(lambda: nodes[0].cli("status", expect=None).code == 0, "the token is rotated")
    for node in nodes:
        node.stop()

    keys = [(credentials.directory / name).read_text() for name in ["tls.key", "ca.key"]]
    secrets = tokens + [line for key in keys for line in key.splitlines()[1:-1] if len(line) > 16]
    texts = [outcome.text + outcome.stderr for outcome in outcomes]
    texts += [file.read_text() for file in cluster.directory.glob("*.log")]
    assert "TRACE" in nodes[0].log() or "DEBUG" in nodes[0].log()
    assert [secret for secret in secrets if any(secret in text for text in texts)] == []
