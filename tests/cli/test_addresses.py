"""Addresses that are typed as URLs."""

import pytest

import tpucache
from harness import cli, wait_until


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_a_scheme_may_stand_before_any_address(cluster, node, scheme):
    url = f"{scheme}://{node.tcp_addr}"
    tpucache.Client(url).put("key", b"value")

    assert cli("get", "key", "-o", "-", "--addr", url).text == "value"
    assert cli("get", "key", "-o", "-", env={"TPUCACHE_ADDR": f"{url}/"}).text == "value"
    other = cluster.define()
    address, other.peer_addr = other.peer_addr, f"{scheme}://{other.peer_addr}"
    other.join = [f"{scheme}://{node.peer_addr}"]
    other.flags = ["--advertise", other.peer_addr]
    other.start()
    assert wait_until(lambda: node.members().get(other.name), "it joins")["address"] == address


def test_https_is_tls(cluster):
    credentials = cluster.credentials()
    node = cluster.add(credentials=credentials)
    other = cluster.define(credentials=credentials)
    other.join = [f"https://{node.peer_addr}"]

    other.start()

    wait_until(lambda: node.members().get(other.name), "it joins")
    for scheme in ("https", "http"):  # A CA is never dropped for a scheme.
        cli("ls", "--addr", f"{scheme}://{node.tcp_addr}", env=credentials.client_env)


def test_https_never_comes_to_clear_text(cluster, node):
    url = f"https://{node.tcp_addr}"
    other = cluster.define()
    other.join = [f"https://{node.peer_addr}"]

    assert "TPUCACHE_CA_FILE" in cli("ls", "--addr", url, expect=2).stderr
    with pytest.raises(tpucache.InvalidArgument, match="TPUCACHE_CA_FILE"):
        tpucache.Client(url)
    cli("ls", "--addr", url, env=cluster.credentials().client_env, expect=3)
    assert "--tls-dir" in cli(*other.arguments, expect=2).stderr
