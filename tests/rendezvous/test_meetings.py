"""Barriers, rendezvous and agreements when all goes well, and arrivals that do not fit."""

import pytest

from harness import keeps
from rendezvous.members import await_ranks, errors, member, results
from tpucache import Client, Disagreement, InvalidArgument, RendezvousFailed

TWO_THREADS = """
import sys, tpucache
from concurrent.futures import ThreadPoolExecutor

def meet(rank):
    cache.barrier("start", rank=rank, size=7)
    return cache.rendezvous("gather", b",".join, rank=rank, size=6, value=b"%d" % rank).decode()

cache, first = tpucache.Client(), int(sys.argv[1])
print(*ThreadPoolExecutor(2).map(meet, [first, first + 1]))
"""


@pytest.mark.system
def test_threads_processes_hosts_and_a_shell_meet_in_one_group(cluster):
    a, b, c = cluster.start(3, on_hosts=True)
    workers = [cluster.worker(node, TWO_THREADS, first) for node, first in [(a, 0), (b, 2), (b, 4)]]
    await_ranks(c, *range(6))
    keeps(lambda: all(worker.running for worker in workers), "they wait for the last", 0.3)

    c.cli("barrier", "start", "--rank", 6, "--size", 7)

    assert [worker.finish() for worker in workers] == [["0,1,2,3,4,5 0,1,2,3,4,5"]] * 3


@pytest.mark.parametrize("ranked", [True, False], ids=["by rank", "by arrival"])
def test_the_function_runs_once_over_the_values_in_order(trio, ranked):
    runs, members, came = [], [], []

    def gather(values):
        runs.append(values)
        return b"result"

    for node, rank, value in zip(trio, (2, 0, 1), (b"first", b"", b"third"), strict=True):
        await_ranks(node, *came)
        options = {"rank": rank} if ranked else {}
        members.append(
            member(node.client().rendezvous, "g", gather, size=3, value=value, **options)
        )
        came.append(rank if ranked else len(came))

    assert results(members) == [b"result"] * 3
    assert runs == [[b"", b"third", b"first"] if ranked else [b"first", b"", b"third"]]


def test_agree_returns_or_says_which_ranks_hold_which_value(trio):
    def agree(values):
        return [
            member(trio[rank % 3].client().agree, "config", rank=rank, size=4, value=value)
            for rank, value in enumerate(values)
        ]

    for error in errors(agree([b"bf16", b"f32", b"bf16", b""])):
        assert isinstance(error, Disagreement)
        assert error.ranks_by_value == {b"bf16": [0, 2], b"f32": [1], b"": [3]}
        assert 'ranks 0, 2: "bf16"' in str(error)
        assert 'rank 1: "f32"' in str(error)
    assert results(agree([b"bf16"] * 4)) == [None] * 4


def test_a_group_of_one_needs_no_node(cluster):
    cache = Client(f"unix://{cluster.directory}/nobody.sock")

    cache.barrier("alone", rank=0, size=1)
    cache.agree("alone", rank=0, size=1, value=b"value")
    assert cache.rendezvous("alone", b"+".join, size=1, value=b"value") == b"value"
    with pytest.raises(RendezvousFailed, match="ZeroDivisionError"):
        cache.rendezvous("alone", lambda values: 1 / 0, rank=0, size=1)
    with pytest.raises(InvalidArgument, match="out of range"):
        cache.barrier("alone", rank=1, size=1)


def test_an_arrival_that_does_not_fit_is_refused_and_the_group_is_undisturbed(trio):
    def meet(node, name="g", **options):
        return node.client().rendezvous(name, b",".join, **{"size": 2, "timeout": 30, **options})

    first = member(meet, trio[1], rank=0, value=b"first")
    await_ranks(trio[0], 0)

    for words, options in [
        ("taken", {"rank": 0, "value": b"impostor"}),
        ("out of range", {"rank": 2}),
        ("rank", {"rank": -1}),
        ("size 2, not 3", {"rank": 1, "size": 3}),
        ("without a rank", {}),
        ("timeout", {"rank": 1, "timeout": -1}),
        ("timeout", {"rank": 1, "timeout": float("nan")}),
    ]:
        with pytest.raises(InvalidArgument, match=words):
            meet(trio[2], **options)
    with pytest.raises(InvalidArgument, match="barrier"):
        trio[2].client().barrier("g", rank=1, size=2, timeout=30)

    assert [meet(trio[2], rank=1, value=b"second"), *results([first])] == [b"first,second"] * 2
