"""Nodes on hosts of their own, with packets dropped between them."""

import pytest

import tpucache
from harness import all_raise, keeps, program, wait_until
from harness.asker import ask, keep_waiting, next_compiler, share_result
from harness.ledger import Ledger

pytestmark = pytest.mark.system


@pytest.fixture
def trio(cluster):
    cluster.start(3, on_hosts=True)
    return cluster.voters()


def test_a_leader_that_is_cut_off_acknowledges_nothing_and_returns_quietly(cluster, trio):
    old, *majority = trio
    cache = old.client()
    cache.put("before", program("before"))

    cluster.network.partition(old.host)

    def get_what_the_majority_has_put():
        assert cluster.leader(majority).client().put("after", b"value").created
        return cache.get("after")

    calls = [
        lambda: cache.put("contested", b"minority"),
        lambda: cache.remove("before"),
        get_what_the_majority_has_put,
    ]
    all_raise(tpucache.Unavailable, *calls)
    assert cache.get("before") == program("before")
    new = cluster.leader(majority)
    assert new.client().put("contested", b"majority").created

    with Ledger(new) as ledger:
        cluster.network.heal()
        wait_until(lambda: old.status()["leader"] == new.name, "the old leader follows")
        keeps(lambda: new.status()["role"] == "leader", "the new leader stays", seconds=2)

    assert ledger.refused == []
    ledger.check(old)
    for node in trio:
        assert node.client().get("contested") == b"majority"
        assert node.client().get("before") == program("before")


def test_a_follower_that_was_cut_off_does_not_unseat_the_leader(cluster, trio):
    leader, _, follower = trio

    with Ledger(leader) as ledger:
        cluster.network.partition(follower.host)
        wait_until(lambda: follower.status()["leader"] is None, "the follower misses its leader")
        wait_until(lambda: follower.name not in leader.members(), "the leader misses it too")
        ledger.wait_for_progress()
        cluster.network.heal()
        assert cluster.settle() is leader

    assert ledger.refused == []
    ledger.check(follower)


def test_both_sides_of_a_partition_get_their_program(cluster, trio):
    (compiler,) = ask(cluster, trio[:1], "step")
    compiler.expect_compile()
    waiters = ask(cluster, trio[1:], "step")
    keep_waiting(waiters)

    cluster.network.partition(compiler.node.host)
    compiler.finish_compile()

    successor, waiters = next_compiler(waiters)
    share_result(successor, waiters)
    assert compiler.result() == compiler.own_value
    cluster.network.heal()
    cluster.settle()
    assert compiler.node.client().get("step").decode() == successor.own_value


def test_a_new_leader_calls_on_the_nodes_whose_old_one_fell_silent(cluster, trio):
    (mirror,) = cluster.start(1, on_hosts=True)

    cluster.leader().freeze()

    assert mirror.client().put("key", b"value", wait=False).created
    assert "another node has been elected" in mirror.log()
