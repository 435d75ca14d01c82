"""Members, runners, nodes and leaders that die in the middle of a round."""

import itertools
import signal
import threading

import pytest

from harness import MIB, wait_until, within
from rendezvous.members import await_ranks, errors, member, results
from tpucache import Client, RendezvousFailed, Unavailable

MEMBER = """
import sys, tpucache

def stall(values):
    print("running")
    input()
    return b"result"

try:
    print(tpucache.Client().rendezvous("g", stall, rank=int(sys.argv[1]), size=3, value=b"old"))
except (tpucache.Error, KeyboardInterrupt) as error:
    print(type(error).__name__)
    input()
"""


def gather(node, rank, function=b",".join):
    return member(node.client().rendezvous, "g", function, rank=rank, size=3, value=b"%d" % rank)


def start_running(cluster, nodes):
    """A member on each node, up to where one of them runs. Gives it, its node and the others."""
    workers = {cluster.worker(node, MEMBER, rank): node for rank, node in enumerate(nodes)}
    runner = wait_until(lambda: next((w for w in workers if w.has_spoken), None), "one runs")
    assert runner.read_line() == "running"
    return runner, workers.pop(runner), list(workers)


@pytest.mark.parametrize("end", ["killed", "interrupted", "its node killed"])
def test_a_member_that_goes_is_withdrawn_and_its_replacement_takes_the_rank(cluster, trio, end):
    first, doomed = gather(trio[0], 0), cluster.worker(trio[1], MEMBER, 1)
    await_ranks(trio[0], 0, 1)

    if end == "interrupted":
        doomed.signal(signal.SIGINT)
        assert doomed.read_line() == "KeyboardInterrupt"
    else:
        (doomed if end == "killed" else trio[1]).kill()
    await_ranks(trio[0], 0)
    last = gather(trio[2], 2)
    await_ranks(trio[0], 0, 2)

    assert results([first, gather(trio[2], 1), last]) == [b"0,1,2"] * 3


@pytest.mark.parametrize(
    ("function", "words"),
    [
        pytest.param(lambda values: 1 / 0, "ZeroDivisionError", id="raises"),
        pytest.param(lambda values: None, "NoneType", id="returns no bytes"),
        pytest.param(lambda values: bytes(MIB + 1), str(MIB), id="returns too much"),
    ],
)
def test_a_function_that_fails_fails_everyone_and_frees_the_name(trio, function, words):
    for error in errors([gather(node, rank, function) for rank, node in enumerate(trio)]):
        assert isinstance(error, RendezvousFailed)
        assert words in str(error)

    assert results([gather(node, rank) for rank, node in enumerate(trio)]) == [b"0,1,2"] * 3


@pytest.mark.parametrize("fate", ["killed", "frozen", "its host lost"])
def test_a_runner_that_dies_fails_everyone(cluster, trio, fate):
    runner, its_node, others = start_running(cluster, trio)

    if fate == "its host lost":
        its_node.kill()
    runner.freeze() if fate == "frozen" else runner.kill()

    assert [other.read_line() for other in others] == ["RendezvousFailed"] * 2


def test_a_function_that_outlives_the_leader_is_not_run_again(cluster, trio):
    runner, _, others = start_running(cluster, [trio[1], trio[2], trio[2]])

    trio[0].kill()
    cluster.leader()
    runner.write_line()

    assert [worker.finish() for worker in (runner, *others)] == [["b'result'"]] * 3


def test_a_member_that_cannot_reach_a_leader_is_unavailable_not_timed_out(trio):
    trio[0].kill()
    trio[1].kill()

    with within(20), pytest.raises(Unavailable):
        trio[2].client().barrier("g", rank=0, size=2, timeout=1)


@pytest.mark.parametrize("addresses", [1, 3], ids=["own node only", "all nodes"])
def test_hundreds_of_rounds_under_one_name_outlive_three_leaders(cluster, trio, addresses):
    """Six members alternate between a rendezvous and a barrier, as fast as they can."""
    size, runs, enough = 6, [], threading.Event()
    reached = [0] * size

    def function(values):
        runs.append(values)
        return b"stop" if enough.is_set() else b"run %d" % len(runs)

    def take_part(rank):
        cache = Client(",".join(trio[(rank + step) % 3].addr for step in range(addresses)))
        seen = []
        for round in itertools.count(step=2):
            reached[rank] = round
            value = b"%d in %d" % (rank, round)
            seen.append(cache.rendezvous("g", function, rank=rank, size=size, value=value))
            assert min(reached) >= round, "passed a rendezvous early"
            reached[rank] = round + 1
            cache.barrier("g", rank=rank, size=size)
            assert min(reached) >= round + 1, "passed a barrier early"
            if seen[-1] == b"stop":
                return seen

    def let_rounds_pass():
        goal = len(runs) + 50
        wait_until(lambda: len(runs) >= goal or any(m.done() for m in members), "rounds pass")
        results([each for each in members if each.done()])

    members = [member(take_part, rank) for rank in range(size)]
    for _ in range(3):
        let_rounds_pass()
        cluster.settle().restart()
    let_rounds_pass()
    enough.set()

    expected = [b"run %d" % number for number in range(1, len(results(members)[0]))] + [b"stop"]
    assert results(members) == [expected] * size
    rounds = range(0, 2 * len(expected), 2)
    assert runs == [[b"%d in %d" % (rank, round) for rank in range(size)] for round in rounds]
