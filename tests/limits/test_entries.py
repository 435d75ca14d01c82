"""Keys, programs, entries and fingerprint values: taken at their limits, and refused past them."""

import mmap
import subprocess

import grpc
import pytest

from harness import BINARY, MIB, environment, free_address, program, rpc, within
from programs.tensorflow_wire import MAIN, by_key
from tpucache import Client, Entry, InvalidArgument, Program, ResourceExhausted

GIB = 1 << 30
MOST_CORES = 16_384
MOST_PROGRAM_BYTES = 8 * GIB
DOORS = pytest.mark.parametrize("door", ["addr", "tcp_addr"], ids=["socket", "tcp"])


def assert_untouched(node):
    assert (node.keys(), node.blob_files(), node.temporary_files()) == ([], [], [])


def zeros(size):
    """A buffer that takes no memory."""
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)


def refusal_of_header(node, *sizes_by_target):
    """The words with which the node turns down a `Put` that no client of ours would send."""
    pb = rpc.messages()
    main, sharding, unsharding = (
        [pb.Program(executable_size=size) for size in sizes] for sizes in sizes_by_target
    )
    key = pb.Key(prefix="step")
    header = pb.PutHeader(key=key, main=main, sharding=sharding, unsharding=unsharding)
    with rpc.channel(node.tcp_addr) as channel, pytest.raises(grpc.RpcError) as refusal:
        rpc.stub(channel).Put(iter([pb.PutRequest(header=header)]), timeout=20)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    return refusal.value.details()


@DOORS
def test_the_shortest_and_longest_keys_take_an_empty_program(node, door):
    cache, keys = Client(getattr(node, door)), ["\0", "k", "k" * 4096, "é" * 2048, "🙂" * 1024]

    assert all(cache.put(key, b"").created for key in keys)

    assert [cache.get(key) for key in keys] == [b""] * len(keys)
    assert node.keys() == sorted(keys)


@pytest.mark.parametrize(
    "key", ["", "k" * 4097, "é" * 2049], ids=["empty", "long", "long in bytes"]
)
def test_a_key_outside_the_limits_is_refused_by_every_way_in(node, key):
    cache = node.client()
    calls = [
        cache.get,
        cache.view,
        cache.remove,
        cache.pin,
        cache.unpin,
        lambda key: cache.put(key, b"value"),
        lambda key: cache.get_or_compile(key, pytest.fail),
    ]
    for call in calls:
        with pytest.raises(InvalidArgument, match="4096"):
            call(key)

    for command in [("put", key, "-"), ("get", key, "-o", "-"), ("rm", key), ("pin", key)]:
        refused = node.cli(*command, expect=None)
        assert refused.code in {2, 3} and "4096" in refused.stderr

    with rpc.channel(node.tcp_addr) as channel, pytest.raises(grpc.RpcError) as raised:
        rpc.stub(channel).Put(rpc.upload(key, b"value"))
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert_untouched(node)


@DOORS
def test_a_program_may_fill_the_capacity_and_not_a_byte_more(capped, door, caplog):
    (node,) = capped("--capacity", "8MiB")
    address, fits, huge = getattr(node, door), program("fits", 8 * MIB), bytes(8 * MIB + 1)
    cache = Client(address)
    assert cache.put("fits", fits).created

    with pytest.raises(ResourceExhausted, match="capacity"):
        cache.put("huge", huge)
    with pytest.raises(ResourceExhausted, match="capacity"):
        cache.put("huge", Entry([Program(fits), Program(b"x")]))
    refused = node.cli("put", "huge", "-", "--addr", address, stdin=huge, expect=3)
    assert "capacity" in refused.stderr
    assert cache.get_or_compile("huge", lambda: huge) == huge
    assert "capacity" in caplog.text

    assert (node.keys(), node.temporary_files()) == (["fits"], [])
    assert cache.get("fits") == fits


@pytest.mark.parametrize(
    "size",
    [
        pytest.param(256 * MIB, id="256 MiB"),
        pytest.param(MOST_PROGRAM_BYTES, id="8 GiB", marks=pytest.mark.heavy),
    ],
)
@pytest.mark.timeout(1800)
def test_a_program_far_larger_than_the_nodes_memory_goes_in_spreads_and_comes_out(
    cluster, capped, size
):
    writer, reader = capped(count=2)
    sparse = cluster.directory / "program"
    with sparse.open("wb") as file:
        for offset in range(0, size, size // 16):
            file.seek(offset)
            file.write(program(f"{offset}"))
        file.truncate(size)

    writer.cli("put", "large", sparse, timeout=900)

    command = [BINARY, "get", "large", "-o", "-", "--addr", reader.tcp_addr]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE) as get:
        subprocess.run(["cmp", sparse, "-"], stdin=get.stdout, check=True)
    assert get.returncode == 0


def test_a_program_over_8_gib_is_refused_before_it_is_sent(node):
    with (
        zeros(MOST_PROGRAM_BYTES + 1) as value,
        within(5),
        pytest.raises(InvalidArgument, match=str(MOST_PROGRAM_BYTES)),
    ):
        node.client().put("step", value)

    assert str(MOST_PROGRAM_BYTES) in refusal_of_header(node, [MOST_PROGRAM_BYTES + 1], [], [])
    assert "ended before" in refusal_of_header(node, [MOST_PROGRAM_BYTES], [], []), (
        "8 GiB is let in"
    )
    assert_untouched(node)


@pytest.mark.heavy
@pytest.mark.timeout(1800)
def test_the_tensorflow_port_sends_what_fits_in_2_gib_and_refuses_more(capped):
    """A response is one message, which the node holds twice while it is encoded."""
    address, largest = free_address(), 2 * GIB - 65
    (node,) = capped("--tf-listen", address, memory=4 * GIB + 256 * MIB)
    for key, size in [("fits", largest), ("huge", largest + 1)]:
        node.client().put(key, zeros(size))

    with grpc.insecure_channel(
        address, [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    ) as channel:
        fetch = channel.unary_unary("/tensorflow.tpu.TpuCompilationCacheService/GetTpuProgram")
        with pytest.raises(grpc.RpcError) as refusal:
            fetch(by_key("huge:0", MAIN), timeout=5)
        response = fetch(by_key("fits:0", MAIN), timeout=600)

    assert refusal.value.code() == grpc.StatusCode.INTERNAL, "as TensorFlow's own server answers"
    assert str(largest) in refusal.value.details()
    assert response.count(0) == largest


@pytest.mark.parametrize(
    ("counts", "words"),
    [
        ((2, 1, 2), "sharding has 1 programs but main has 2"),
        ((2, 2, 3), "unsharding has 3 programs but main has 2"),
        ((0, 0, 0), "cannot be empty"),
        ((MOST_CORES + 1, 0, 0), str(MOST_CORES)),
    ],
)
def test_an_entry_of_the_wrong_shape_is_refused_by_the_client_and_by_the_node(node, counts, words):
    def entry():
        return Entry(*([Program(b"x")] * count for count in counts))

    with pytest.raises(InvalidArgument, match=words):
        node.client().put("step", entry())
    with pytest.raises(InvalidArgument, match=words):
        node.client().get_or_compile("step", entry)
    assert words in refusal_of_header(node, *([1] * count for count in counts))
    assert_untouched(node)


@pytest.mark.parametrize("distinct", [7, pytest.param(MOST_CORES, marks=pytest.mark.heavy)])
def test_the_largest_entry_under_the_longest_key_is_taken(capped, distinct):
    """The answer alone has 64 MiB: a proto key for each core."""
    writer, reader = (node.client() for node in capped(count=2, memory=320 * MIB))
    programs = [Program(b"program %d" % (core % distinct)) for core in range(MOST_CORES)]

    info = writer.put("k" * 4096, Entry(programs, programs, programs))

    assert info.durable and len(info.proto_keys) == MOST_CORES
    last = reader.lookup(info.proto_keys[-1], "unsharding")
    assert last.executable == programs[-1].executable


def test_a_fingerprint_value_may_have_1_kib_and_not_a_byte_more(node):
    table, pb, longest = node.client().fingerprints, rpc.messages(), program("value", 1024)
    table.register_key(1, 10)

    with pytest.raises(InvalidArgument, match="1024"):
        table.register_value(10, bytes(1025))
    with rpc.channel(node.tcp_addr) as channel, pytest.raises(grpc.RpcError, match="1024"):
        rpc.stub(channel).RegisterValue(pb.RegisterValueRequest(intermediate=10, value=bytes(1025)))

    assert table.register_value(10, longest)
    assert table.lookup(1) == longest
