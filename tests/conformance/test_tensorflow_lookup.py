"""TensorFlow's own TpuCompilationCacheRpcLookup fetches programs from `--tf-listen`."""

import mmap
import random
import subprocess

import pytest

import outside
from harness import blob_of, free_address
from programs.samples import TARGETS
from programs.tensorflow_wire import field, response
from tpucache import Entry, Key, Program

# The first test to run also builds the client, and one compiles the TPU executable.
pytestmark = pytest.mark.timeout(900)

# TensorFlow's HostComputeMetadata, with one transfer to the host. The client parses it.
HOST_COMPUTE_METADATA = field(1, field(1, b"a transfer's key"))


class StockClient:
    """A new node with a TensorFlow port, and TensorFlow's client pointed at it."""

    def __init__(self, cluster):
        self._program = outside.stock_tensorflow() / "stock_lookup"
        self._received = cluster.directory / "received"
        self._address = free_address()
        (self.node,) = cluster.start(1, "--tf-listen", self._address)

    def status(self, *request):
        """OK, EMPTY or the name of an error. An abort fails the test."""
        command = [self._program, self._address, *map(str, request), self._received]
        return subprocess.check_output(command, text=True, timeout=120).strip()

    def fetch(self, *request):
        """The response that the client would have handed to libtpu."""
        assert self.status(*request) == "OK"
        return self._received.read_bytes()


def random_bytes():
    return random.Random(0).randbytes(43_000_000)


def tpu_executable():
    return outside.tpu_executable().read_bytes()


@pytest.mark.parametrize("by", ["key", "uid"])
@pytest.mark.parametrize(
    "value", [random_bytes, pytest.param(tpu_executable, marks=pytest.mark.libtpu)]
)
def test_a_large_program_is_fetched_for_every_target_from_a_node_without_it(cluster, value, by):
    executable = value()
    assert len(executable) > 40_000_000

    def program(target, core):
        # A mark at the end makes each a blob of its own, which the node has yet to fetch.
        marked = executable + f"{target} {core}".encode() * (target != "main" or core != 0)
        return Program(marked, target.encode(), HOST_COMPUTE_METADATA, core == 1)

    entry = Entry(*([program(target, core) for core in range(2)] for target in TARGETS))
    info = cluster.start(2)[0].client().put(Key("gpt", "session", "weights"), entry)
    stock = StockClient(cluster)

    for target in TARGETS:
        for core in range(2):
            expected = program(target, core)
            assert not blob_of(stock.node, expected.executable)
            which = [info.proto_keys[core]] if by == "key" else [info.uid, core]
            same = stock.fetch(by, *which, target) == response(expected)
            assert same, f"{target} {core} differs"  # pytest would diff 42 MB.


def test_every_failure_has_its_documented_status(cluster, node):
    stock, cache = StockClient(cluster), node.client()
    uid = cache.put("step", Entry([Program(b"core 0"), Program(b"core 1")])).uid
    removed = cache.put("removed", b"program").uid
    stock.node.client().remove("removed")
    expected = {
        ("key", "step:1", "main"): "OK",
        ("key", "step:1", "sharding"): "EMPTY",
        ("uid", uid, 0, "unsharding"): "EMPTY",
        ("key", "unknown:0", "main"): "NOT_FOUND",
        ("key", "compiling:0", "main"): "NOT_FOUND",
        ("key", "step:2", "main"): "NOT_FOUND",
        ("key", "step", "main"): "NOT_FOUND",
        ("uid", removed, 0, "main"): "NOT_FOUND",
        ("uid", 0, 0, "main"): "NOT_FOUND",
        ("uid", -1, 0, "main"): "NOT_FOUND",
        ("uid", uid, 2, "sharding"): "NOT_FOUND",
        ("uid", uid, -1, "main"): "NOT_FOUND",
        ("key", "step:0", "invalid"): "INVALID_ARGUMENT",
        ("uid", uid, 0, "invalid"): "INVALID_ARGUMENT",
    }

    with cache.claim("compiling"):
        assert {request: stock.status(*request) for request in expected} == expected


def test_a_program_over_2_gib_is_an_internal_error(cluster):
    stock = StockClient(cluster)
    with mmap.mmap(-1, 2**31, prot=mmap.PROT_READ) as zeros:
        stock.node.client().put("huge", zeros)

    assert stock.status("key", "huge:0", "main") == "INTERNAL"


def test_the_client_survives_empty_programs(cluster):
    stock = StockClient(cluster)
    stock.node.client().put("step", Entry(*[[Program(b"")]] * 3))

    for target in TARGETS:
        assert stock.fetch("key", "step:0", target) == field(1, b"")


def test_the_client_survives_metadata_that_it_cannot_parse(cluster):
    stock = StockClient(cluster)
    stock.node.client().put("step", Entry([Program(b"program", host_compute_metadata=b"\xff")]))

    # That is gRPC's own word for a call that brought no message it could read.
    assert stock.status("key", "step:0", "main") == "UNIMPLEMENTED"
