"""Bad input gets a clear error, leaves no file behind and harms no entry."""

import contextlib
import itertools
import socket
import threading

import grpc
import pytest

import tpucache
from harness import BINARY, MIB, cli, free_address, program, rpc, wait_until

BYSTANDER = program("bystander", MIB)


@pytest.fixture
def node(cluster):
    """A small node with one entry, which must be all that it has when the test is over."""
    (node,) = cluster.start(1, "--capacity", "8MiB")
    node.client().put("bystander", BYSTANDER)
    files = node.blob_files()
    yield node
    wait_until(lambda: not node.temporary_files(), "no temporary file is left")
    assert node.blob_files() == files
    assert node.keys() == ["bystander"]
    assert node.client().get("bystander") == BYSTANDER
    assert "panicked" not in node.log()


def test_arguments_of_the_wrong_type_are_refused(node):
    cache = node.client()
    calls = [
        lambda: cache.get(7),
        lambda: cache.get("\ud800"),
        lambda: cache.put("key", "text"),
        lambda: cache.put("key", None),
        lambda: cache.get_or_compile("key", lambda: None),
        lambda: cache.get_or_compile("key", bytes, timeout=-1),
        lambda: cache.get_or_compile("key", bytes, timeout=float("nan")),
    ]
    for call in calls:
        with pytest.raises((TypeError, ValueError, tpucache.InvalidArgument)):
            call()


@pytest.mark.parametrize("declared", [3 * MIB, MIB, 1 << 62], ids=["short", "long", "absurd"])
def test_an_upload_of_another_size_than_it_declared_is_refused(node, declared):
    with rpc.channel(node.tcp_addr) as channel, pytest.raises(grpc.RpcError) as raised:
        rpc.stub(channel).Put(rpc.upload("key", program("key", 2 * MIB), size=declared))

    codes = {grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED}
    assert raised.value.code() in codes
    assert raised.value.details()


@contextlib.contextmanager
def half_an_upload(node):
    """A `Put` whose first bytes have reached the node's disk, and whose rest never comes."""
    over = threading.Event()

    def requests():
        yield from itertools.islice(rpc.upload("key", program("key", 6 * MIB)), 4)
        over.wait(60)

    with rpc.channel(node.tcp_addr) as channel:
        call = rpc.stub(channel).Put.future(requests())
        try:
            wait_until(node.temporary_files, "the upload has begun")
            yield
        finally:
            call.cancel()
            over.set()


def test_an_upload_that_breaks_off_stores_nothing(node):
    with half_an_upload(node):
        assert node.client().get("key") is None


def test_a_node_that_dies_during_an_upload_cleans_up_when_it_starts(node):
    with half_an_upload(node):
        node.restart()


def test_a_put_command_that_is_killed_before_its_input_ends_stores_nothing(cluster, node):
    put = cluster.spawn("put", BINARY, "put", "key", "-", env=node.client_env, piped=True)
    # Far more than a pipe holds, so the command is reading by the time that this returns.
    put.popen.stdin.write("x" * 2 * MIB)
    put.popen.stdin.flush()

    put.kill()

    assert node.client().get("key") is None


def connect(node, port):
    if port == "socket":
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(node.socket))
        return connection
    host, number = getattr(node, port).split(":")
    return socket.create_connection((host, int(number)))


@pytest.mark.parametrize("port", ["socket", "tcp_addr", "peer_addr", "http_addr"])
def test_garbage_on_a_port_ends_that_connection_and_nothing_else(node, port):
    garbage = [
        b"",
        b"\xff" * 64,
        bytes(64),
        program("noise", MIB),
        b"GET /../../format HTTP/1.1\r\n\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + program("frames"),
    ]
    with connect(node, port):  # One that says nothing must not block the others.
        for data in garbage:
            with connect(node, port) as connection, contextlib.suppress(ConnectionError):
                connection.settimeout(10)
                connection.sendall(data)
                with contextlib.suppress(OSError):  # The node may have hung up already.
                    connection.shutdown(socket.SHUT_WR)
                while connection.recv(MIB):
                    pass
        assert node.answers("/readyz")
        assert tpucache.Client(node.tcp_addr).get("bystander") == BYSTANDER


def test_an_address_where_no_node_serves_workers_is_named(cluster, node):
    nowhere = [free_address(), f"unix://{cluster.directory}/nobody.sock"]

    for address in [*nowhere, node.http_addr, node.peer_addr]:
        assert address in cli("put", "key", "-", "--addr", address, expect=3).stderr


@pytest.mark.parametrize("address", ["no-port", "127.0.0.1:99999", "unix://", "ftp://127.0.0.1:1"])
def test_a_malformed_address_is_named(address):
    refused = cli("status", "--addr", address, expect=None)
    assert refused.code in {2, 3} and address in refused.stderr

    with pytest.raises(tpucache.InvalidArgument, match="HOST:PORT"):
        tpucache.Client(address).get("key")
