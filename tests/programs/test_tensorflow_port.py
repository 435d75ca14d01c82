"""`--tf-listen`, byte for byte. TensorFlow's own client is in the conformance tests."""

import grpc
import pytest
from grpc import StatusCode

from harness import free_address, rpc
from programs.samples import TARGETS, sample_entry, sample_program
from programs.tensorflow_wire import MAIN, SHARDING, UNSHARDING, by_key, by_uid, field, response
from tpucache import Entry, Program

SERVICES = ("TpuCompilationCacheServiceExternal", "TpuCompilationCacheService")
EMPTY = bytes.fromhex("2801")


@pytest.fixture(params=SERVICES)
def fetch(request, cluster, node):
    """Sends a request's bytes to another node than `node`. Gives the response's, or the status."""
    address = free_address()
    cluster.start(1, "--tf-listen", address)

    def fetch(message):
        try:
            return call(message, timeout=20, compression=grpc.Compression.Gzip)
        except grpc.RpcError as error:
            assert error.details()
            return error.code()

    with rpc.channel(address) as channel:
        call = channel.unary_unary(f"/tensorflow.tpu.{request.param}/GetTpuProgram")
        yield fetch


def test_known_requests_get_the_known_bytes(node, fetch):
    node.client().put("abc", Entry([Program(b"EXE", b"MD", may_modify_variables=True)]))

    answer = fetch(bytes.fromhex("0a056162633a301801"))

    assert answer.hex() == "0a050a03455845180122040a024d44"
    assert fetch(by_key("abc:0", SHARDING)) == fetch(by_key("abc:0", UNSHARDING)) == EMPTY
    assert fetch(bytes.fromhex("120508ac0210011802")) == StatusCode.NOT_FOUND
    assert fetch(bytes.fromhex("12001803")) == StatusCode.NOT_FOUND


def test_every_program_is_served_by_key_and_by_uid(node, fetch):
    # The key is long enough for gzip to pay, so that requests really arrive compressed.
    info = node.client().put("step" * 200, sample_entry(cores=2))

    for target, name in zip((MAIN, SHARDING, UNSHARDING), TARGETS, strict=True):
        for core in range(2):
            expected = response(sample_program(name, core))
            assert fetch(by_key(info.proto_keys[core], target)) == expected
            assert fetch(by_uid(info.uid, core, target)) == expected


def test_an_empty_main_program_is_neither_no_bytes_nor_is_empty(node, fetch):
    node.client().put("step", b"")

    assert fetch(by_key("step:0", MAIN)) == field(1, b"")


def test_each_bad_request_gets_tensorflows_status(node, fetch):
    uid = node.client().put("step", sample_entry(cores=2)).uid
    expected = {
        by_key("unknown:0", MAIN): StatusCode.NOT_FOUND,
        by_key("unknown:0", 0): StatusCode.NOT_FOUND,
        by_key("step:2", MAIN): StatusCode.NOT_FOUND,
        by_key("step", MAIN): StatusCode.NOT_FOUND,
        by_key("", MAIN): StatusCode.NOT_FOUND,
        by_uid(uid ^ 1, 0, MAIN): StatusCode.NOT_FOUND,
        by_uid(-uid, 0, MAIN): StatusCode.NOT_FOUND,
        by_uid(uid, 2, SHARDING): StatusCode.NOT_FOUND,
        by_uid(uid, -1, MAIN): StatusCode.NOT_FOUND,
        by_key("step:0", 0): StatusCode.INVALID_ARGUMENT,
        by_uid(uid, 0, 4): StatusCode.INVALID_ARGUMENT,
        field(3, MAIN): StatusCode.INTERNAL,
        b"": StatusCode.INTERNAL,
    }

    assert {message: fetch(message) for message in expected} == expected


def test_the_workers_port_does_not_serve_it(node):
    with rpc.channel(node.tcp_addr) as channel, pytest.raises(grpc.RpcError) as refusal:
        channel.unary_unary(f"/tensorflow.tpu.{SERVICES[0]}/GetTpuProgram")(b"", timeout=20)

    assert refusal.value.code() == StatusCode.UNIMPLEMENTED
