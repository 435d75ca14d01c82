"""`get_or_compile_all`: workers split a list between them, with no list of members."""

import functools
import threading

import pytest

from harness import in_parallel, keeps, within
from rendezvous.members import errors, member, results
from tpucache import Client, InvalidArgument

# Each compile prints its key and lasts until it is told to end.
WORKER = """
import functools, os, sys, tpucache

def compile(key):
    print(key)
    input()
    return b"%d" % os.getpid()

compiles = {key: functools.partial(compile, key) for key in sys.argv[1]}
values = tpucache.Client().get_or_compile_all(compiles)
print(*(values[key].decode() for key in compiles))
"""


def compiles(keys, compile):
    return {key: functools.partial(compile, key) for key in keys}


def test_four_workers_compile_four_keys_at_a_time_and_each_key_once(trio):
    keys, compiled = [f"bucket {number}" for number in range(16)], []
    all_four_at_work = threading.Barrier(4, timeout=30)

    def compile(key):
        compiled.append(key)
        all_four_at_work.wait()
        return key.encode()

    def work(node):
        return node.client().get_or_compile_all(compiles(keys, compile))

    for values in in_parallel(work, [*trio, trio[0]]):
        assert list(values.items()) == [(key, key.encode()) for key in keys]
    assert sorted(compiled) == sorted(keys)


def test_workers_may_join_and_die_at_any_time(cluster, trio):
    doomed = cluster.worker(trio[0], WORKER, "abc")
    finished = doomed.read_line()
    doomed.write_line()
    unfinished = doomed.read_line()

    joiner = cluster.worker(trio[1], WORKER, "abc")
    unclaimed = joiner.read_line()
    assert {finished, unfinished, unclaimed} == set("abc")
    joiner.write_line()
    keeps(lambda: not joiner.has_spoken, "it waits, with no key left to claim", 0.5)
    with within(2):
        doomed.kill()
        assert joiner.read_line() == unfinished
    joiner.write_line()

    makers = " ".join(str((doomed if key == finished else joiner).pid) for key in "abc")
    assert joiner.finish() == [makers]
    assert cluster.worker(trio[2], WORKER, "abc").finish() == [makers]


def test_a_waiter_takes_over_whichever_of_its_keys_falls_free(cluster, trio):
    holders = {key: cluster.worker(trio[0], WORKER, key) for key in "abc"}
    assert [holder.read_line() for holder in holders.values()] == list("abc")
    waiter = cluster.worker(trio[1], WORKER, "abcd")
    assert waiter.read_line() == "d"
    waiter.write_line()
    keeps(lambda: not waiter.has_spoken, "it waits", 0.5)

    with within(2):
        holders["b"].kill()
        assert waiter.read_line() == "b"


def test_lists_that_overlap_in_any_order_never_deadlock(trio):
    keys, compiled = [f"{number}" for number in range(30)], []

    def compile(key):
        compiled.append(key)
        return key.encode()

    lists = [keys, keys[::-1], keys[10:], keys[:20][::-1], keys[::2], []]
    workers = [
        member(trio[number % 3].client().get_or_compile_all, compiles(own, compile))
        for number, own in enumerate(lists)
    ]

    assert results(workers) == [{key: key.encode() for key in own} for own in lists]
    assert sorted(compiled) == sorted(keys)


def test_a_compile_that_raises_ends_its_own_call_and_leaves_no_lease_behind(trio):
    failing = member(trio[0].client().get_or_compile_all, compiles("abc", lambda key: 1 / 0))
    assert isinstance(errors([failing])[0], ZeroDivisionError)

    other = member(trio[1].client().get_or_compile_all, compiles("abc", str.encode))

    assert results([other]) == [{"a": b"a", "b": b"b", "c": b"c"}]
    assert trio[1].keys() == list("abc")


def test_a_bad_key_is_refused_before_anything_is_compiled(node):
    with pytest.raises(InvalidArgument):
        node.client().get_or_compile_all(compiles(["good", ""], str.encode))

    assert node.keys() == []


def test_a_frozen_node_delays_the_list_once_and_not_for_each_key(node, caplog):
    keys = [f"{number}" for number in range(20)]
    node.freeze()

    with within(12):
        values = Client(node.addr).get_or_compile_all(compiles(keys, str.encode))

    assert values == {key: key.encode() for key in keys}
    assert caplog.records
