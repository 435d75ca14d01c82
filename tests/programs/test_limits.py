"""Entries of the wrong shape or size are refused and change nothing; a full catalog makes room."""

import mmap

import grpc
import pytest

from harness import in_parallel, rpc, within
from tpucache import Entry, InvalidArgument, Program

MOST_CORES = 16_384
MOST_PROGRAM_BYTES = 8 << 30


def assert_untouched(node):
    assert node.keys() == []
    assert node.blob_files() == []
    assert list(node.data_dir.glob("tmp/*")) == []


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


def test_a_program_over_8_gib_is_refused_before_it_is_sent(node):
    with (
        mmap.mmap(-1, MOST_PROGRAM_BYTES + 1, prot=mmap.PROT_READ) as untouched_zeros,
        within(5),
        pytest.raises(InvalidArgument, match=str(MOST_PROGRAM_BYTES)),
    ):
        node.client().put("step", untouched_zeros)

    assert str(MOST_PROGRAM_BYTES) in refusal_of_header(node, [MOST_PROGRAM_BYTES + 1], [], [])
    assert_untouched(node)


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


def test_the_largest_entry_under_the_longest_key_is_taken(cluster):
    writer, reader = (node.client() for node in cluster.start(2))
    programs = [Program(b"program %d" % (core % 7)) for core in range(MOST_CORES)]

    info = writer.put("k" * 4096, Entry(programs, programs, programs))

    assert len(info.proto_keys) == MOST_CORES
    last = reader.lookup(info.proto_keys[-1], "unsharding")
    assert last.executable == programs[-1].executable


def test_a_full_catalog_forgets_old_entries_but_no_fingerprint(node):
    cache = node.client()
    cache.fingerprints.register_key(1, 2)
    cache.fingerprints.register_value(2, b"the oldest thing in the catalog")
    cache.put("oldest", b"")
    notes = {"filler": "x" * 65_000}
    too_many = (256 << 20) // 65_000 + 50

    in_parallel(lambda number: cache.put(f"{number}", b"", notes=notes), range(too_many), 8)
    cache.put("newest", b"")

    assert 0.9 * too_many < node.status()["entries"] < too_many
    assert (cache.get("oldest"), cache.get("newest")) == (None, b"")
    assert cache.fingerprints.lookup(1) == b"the oldest thing in the catalog"
