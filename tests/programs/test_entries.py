"""Entries of one program for each core, found by proto key or by uid from any node."""

import itertools

import pytest

from harness import blob_of, program, wait_until
from programs.samples import TARGETS, parts, sample_entry, sample_program
from tpucache import Entry, InvalidArgument, NotFound, Program


def test_every_program_is_found_both_ways_from_every_node(cluster):
    nodes = cluster.start(4)

    info = nodes[1].client().put("step", sample_entry(cores=3))

    assert 0 < info.uid < 2**63
    assert info.proto_keys == ["step:0", "step:1", "step:2"]
    for cache, target, core in itertools.product([n.client() for n in nodes], TARGETS, range(3)):
        expected = parts(sample_program(target, core))
        assert parts(cache.lookup_uid(info.uid, core, target)) == expected
        assert parts(cache.lookup(info.proto_keys[core], target)) == expected


def test_the_bytes_of_an_entry_are_its_first_main_executable(node):
    cache, first = node.client(), sample_program("main", 0).executable

    assert cache.get_or_compile("step", lambda: sample_entry(cores=2)) == first

    assert cache.get("step") == cache.view("step") == first
    assert parts(cache.lookup("step:1")) == parts(sample_program("main", 1))


def test_a_sub_entry_that_is_not_there_is_none(node):
    cache = node.client()

    uid = cache.put("step", b"bytes alone").uid

    assert parts(cache.lookup("step:0")) == (b"bytes alone", b"", b"", False)
    for target in ("sharding", "unsharding"):
        assert cache.lookup("step:0", target) is None
        assert cache.lookup_uid(uid, 0, target) is None


def test_an_empty_program_is_a_program(cluster):
    writer, reader = (node.client() for node in cluster.start(2))

    writer.put("step", Entry([Program(b"")], [Program(b"")], [Program(b"", b"metadata")]))

    assert parts(reader.lookup("step:0", "sharding")) == (b"", b"", b"", False)
    assert parts(reader.lookup("step:0", "unsharding")) == (b"", b"metadata", b"", False)


def test_a_node_fetches_only_the_programs_that_are_asked_for(cluster):
    cluster.start(2)[0].client().put("step", sample_entry(cores=4))
    (newcomer,) = cluster.start(1)

    wanted = newcomer.client().lookup("step:2", "sharding")

    wait_until(lambda: len(newcomer.blob_files()) >= 3, "its three parts are on disk")
    assert {file.read_bytes() for file in newcomer.blob_files()} == set(parts(wanted)[:3])


def test_equal_programs_are_stored_once(node):
    cache, executable = node.client(), program("the same on every core")
    eight = [Program(executable)] * 8
    cache.put("step", Entry(eight, eight, eight))
    cache.put("another step", Entry(eight))

    assert node.blob_files() == [blob_of(node, executable)]
    cache.remove("step")
    assert cache.lookup("another step:7").executable == executable


def test_a_uid_never_comes_to_mean_other_bytes(node):
    cache = node.client()
    old = cache.put("step", b"old")
    handed_out = cache.lookup_uid(old.uid, 0)

    cache.remove("step")
    wait_until(lambda: not node.blob_files(), "the file is gone")
    new = cache.put("step", b"new")

    assert handed_out.executable == b"old"
    assert cache.lookup_uid(new.uid, 0).executable == b"new"
    with pytest.raises(NotFound):
        cache.lookup_uid(old.uid, 0)


def test_a_program_that_is_still_compiling_is_not_found(cluster):
    compiler, reader = (node.client() for node in cluster.start(2))

    def compile():
        with pytest.raises(NotFound):
            reader.lookup("step:0")
        return b"program"

    compiler.get_or_compile("step", compile)

    assert reader.lookup("step:0").executable == b"program"


def test_a_lookup_that_points_at_nothing_says_why(node):
    cache = node.client()
    uid = cache.put("step", sample_entry(cores=2)).uid

    for error, words, lookup in [
        (NotFound, "unknown", lambda: cache.lookup("unknown:0")),
        (NotFound, str(uid ^ 1), lambda: cache.lookup_uid(uid ^ 1, 0)),
        (NotFound, "uid", lambda: cache.lookup_uid(0, 0)),
        (NotFound, "uid", lambda: cache.lookup_uid(-1, 0)),
        (NotFound, "out of range", lambda: cache.lookup("step:2")),
        (NotFound, "out of range", lambda: cache.lookup_uid(uid, 2, "sharding")),
        (NotFound, "out of range", lambda: cache.lookup_uid(uid, -1)),
        (NotFound, "out of range", lambda: cache.lookup_uid(uid, 2**32)),
        (InvalidArgument, "target", lambda: cache.lookup("step:0", "invalid")),
        (InvalidArgument, "target", lambda: cache.lookup_uid(uid, 0, "")),
    ]:
        with pytest.raises(error, match=words):
            lookup()
    for malformed in ("", "step", "step:", "step:x", "step:-1", "step:+0", "step:00", "step: 0"):
        with pytest.raises(InvalidArgument, match="malformed proto key"):
            cache.lookup(malformed)

    assert parts(cache.lookup("step:1")) == parts(sample_program("main", 1))
