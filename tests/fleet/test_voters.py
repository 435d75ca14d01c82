"""The leader picks the voters, and replaces those that die."""

import time

from harness import program, wait_until, within
from harness.ledger import Ledger


def wait_for_voters(node, voters):
    names = sorted(voter.name for voter in voters)
    wait_until(lambda: sorted(node.status()["voters"]) == names, f"{names} vote")


def test_one_node_votes_until_there_are_three_and_later_ones_are_mirrors(cluster):
    counts = []
    for _ in range(5):
        cluster.start(1)
        counts.append(len(cluster.voters()))

    assert counts == [1, 1, 3, 3, 3]


def test_seven_nodes_lose_four_voters_in_turn_and_no_acknowledged_entry(cluster):
    # The writer's node is to outlive the others, so it is never the one to die.
    writer = cluster.start(7)[-1]

    with Ledger(writer) as ledger:
        for turn in range(4):
            candidates = [voter for voter in cluster.voters() if voter is not writer]
            victim = candidates[0 if turn % 2 == 0 else -1]  # The leader comes first.
            with within(30):
                victim.kill()
                ledger.wait_for_progress()
                cluster.settle()
            assert len(cluster.voters()) == 3 and victim not in cluster.voters()
            ledger.wait_for_progress()

    assert len(cluster.running) == 3
    for node in cluster.running:
        ledger.check(node)


def test_stable_nodes_take_over_the_votes_and_five_of_them_make_five_voters(cluster):
    observer, *_ = cluster.start(3)

    with Ledger(observer) as ledger:
        stable = cluster.start(3, "--stable")
        wait_for_voters(observer, stable)
        stable += cluster.start(2, "--stable")
        wait_for_voters(observer, stable)
        ledger.wait_for_progress()

    assert cluster.leader() in stable
    ledger.check(stable[-1])


def test_voters_spread_over_failure_domains_so_that_a_slice_may_vanish(cluster):
    first_slice = cluster.start(3, "--failure-domain", "slice-a")
    others = [cluster.add("--failure-domain", name) for name in ["slice-b", "slice-c"]]

    def voting_domains():
        members = others[0].members().values()
        return sorted(member["failure_domain"] for member in members if member["role"] != "mirror")

    wait_until(lambda: voting_domains() == ["slice-a", "slice-b", "slice-c"], "votes are spread")
    cluster.settle()
    first_slice[0].client().put("step", program("step"))

    for node in first_slice:
        node.kill()

    cluster.leader()
    assert others[0].client().get("step") == program("step")
    assert others[1].client().put("later", b"value").created


def test_a_voter_that_restarts_promptly_keeps_its_vote(cluster):
    cluster.start(4)
    voters = cluster.voters()

    voters[1].restart()

    assert cluster.settle() is voters[0]
    assert set(cluster.voters()) == set(voters)


def test_a_restarted_voter_elects_nobody_while_its_last_promise_may_stand(cluster, trio):
    lease_seconds = 0.7
    for _ in range(3):
        leader, restarted, _ = cluster.voters()
        leader.kill()
        restarted.kill()
        time.sleep(2)  # The third is then standing for election.
        elections, started = cluster.elections(), time.monotonic()

        restarted.start(wait=False)

        wait_until(lambda before=elections: cluster.elections() > before, "one leads", poll=0.01)
        assert time.monotonic() - started >= lease_seconds
        restarted.wait_ready()
        leader.start()
        cluster.settle()
