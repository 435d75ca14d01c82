"""Epochs: `tpucache recover` after the quorum is lost for good."""

import pytest

from harness import in_parallel, program, wait_until

KEYS = ["a", "b", "c"]


@pytest.fixture
def mirrors(cluster, trio):
    """Two mirrors that hold every entry."""
    mirrors = cluster.start(2)
    for key in KEYS:
        trio[0].client().put(key, program(key))
        assert all(mirror.client().get(key) for mirror in mirrors)
    return mirrors


def lose(nodes, seen_by):
    for node in nodes:
        node.kill()
    wait_until(lambda: not any(n.status()["leader"] for n in seen_by), "the leader is missed")


def check_entries(nodes):
    for node in nodes:
        assert [node.client().get(key) for key in KEYS] == [program(key) for key in KEYS]


def test_recover_refuses_while_a_quorum_answers(cluster, trio, mirrors):
    epoch = trio[0].status()["epoch"]
    trio[2].kill()

    refusals = in_parallel(lambda node: node.cli("recover", "--yes", expect=3), cluster.running)

    assert all("quorum" in refusal.stderr for refusal in refusals)
    assert {str(node.status()["epoch"]) for node in cluster.running} == {str(epoch)}


def test_recover_refuses_in_the_middle_of_an_election(cluster, trio, mirrors):
    trio[0].kill()

    assert "quorum" in mirrors[0].cli("recover", "--yes", expect=3).stderr


def test_recover_says_what_may_be_lost_and_does_nothing_without_a_yes(trio, mirrors):
    epoch = mirrors[0].status()["epoch"]
    lose(trio, seen_by=mirrors)

    declined = mirrors[0].cli("recover", stdin=b"n\n", expect=None)

    assert declined.code != 0
    assert "lost" in declined.text + declined.stderr
    assert mirrors[0].status()["epoch"] == epoch


def test_a_mirror_recovers_the_entries_and_old_voters_rejoin_its_epoch(cluster, trio, mirrors):
    old_epoch, uids = trio[0].status()["epoch"], trio[0].uids()
    lose(trio, seen_by=mirrors)

    mirrors[0].cli("recover", "--yes")

    cluster.check_whole()
    check_entries(mirrors)
    assert mirrors[1].uids() == uids
    new_epoch = mirrors[1].status()["epoch"]
    assert new_epoch != old_epoch
    assert mirrors[1].client().remove("a")

    # One alone, and then enough of them for a quorum of the old epoch.
    for returning in [trio[:1], trio[1:]]:
        in_parallel(lambda node: node.start(), returning)
        cluster.check_whole()
        for node in cluster.running:
            assert node.status()["epoch"] == new_epoch
            assert node.keys() == ["b", "c"]


def test_a_quorum_of_old_voters_that_returns_together_yields_to_the_new_epoch(
    cluster, trio, mirrors
):
    lose(trio, seen_by=mirrors)
    mirrors[0].cli("recover", "--yes")
    cluster.settle()
    mirrors[0].client().put("new epoch", b"value")

    in_parallel(lambda node: node.start(), trio)

    cluster.check_whole()
    assert trio[0].keys() == [*KEYS, "new epoch"]


def test_what_the_old_voters_alone_had_seen_comes_back_with_them(cluster, trio, mirrors):
    for mirror in mirrors:
        mirror.kill()
    trio[0].client().put("unseen", program("unseen"))
    trio[0].client().pin("unseen")
    trio[0].client().fingerprints.register_key(1, 2)
    trio[0].client().fingerprints.register_value(2, b"fingerprint")
    lose(trio, seen_by=[])
    in_parallel(lambda node: node.start(), mirrors)
    mirrors[0].cli("recover", "--yes")
    cache = mirrors[0].client()
    assert cache.remove("a")

    in_parallel(lambda node: node.start(), trio)

    wait_until(lambda: cache.fingerprints.lookup(1) == b"fingerprint", "the fingerprint is back")
    wait_until(lambda: cache.get("unseen") == program("unseen"), "the entry is back")
    wait_until(lambda: mirrors[0].cli("show", "unseen", "--json").json()["pinned"], "and its pin")
    cluster.check_whole()
    assert mirrors[0].keys() == ["b", "c", "unseen"]


def test_recovery_starts_from_the_most_advanced_replica(cluster, trio, mirrors):
    behind, ahead = mirrors
    behind.kill()
    ahead.client().put("latest", b"value")
    lose(trio, seen_by=[ahead])
    behind.start()

    behind.cli("recover", "--yes")

    cluster.check_whole()
    assert behind.client().get("latest") == b"value"


def test_the_last_voter_of_three_recovers(cluster, trio):
    last = trio[1]
    for key in KEYS:
        last.client().put(key, program(key))
    lose([trio[0], trio[2]], seen_by=[last])

    last.cli("recover", "--yes")

    cluster.check_whole()
    check_entries([last.restart()])
    cluster.check_whole()


def test_a_recovery_on_an_empty_node_starts_from_a_survivor(cluster, trio, mirrors):
    lose(trio, seen_by=mirrors)
    empty = cluster.add()

    empty.cli("recover", "--yes")

    cluster.check_whole()
    check_entries([empty])


def test_a_node_keeps_its_catalog_until_that_of_the_new_epoch_has_come(cluster, trio, mirrors):
    founder, heir = mirrors
    lose(trio, seen_by=mirrors)
    old_epoch = heir.status()["epoch"]

    founder.cli("recover", "--yes")
    wait_until(lambda: old_epoch != heir.status()["epoch"], "it is in the new epoch", poll=0)
    founder.wipe()

    assert heir.restart().keys() == KEYS
    heir.cli("recover", "--yes")
    check_entries([heir])


def test_nodes_that_all_have_join_are_founded_by_a_recovery(cluster):
    nodes = [cluster.define() for _ in range(3)]
    for node in nodes:
        node.join = [peer.peer_addr for peer in nodes]
    in_parallel(lambda node: node.start(), nodes)

    nodes[1].cli("recover", "--yes")

    cluster.check_whole()


@pytest.mark.system
def test_two_rival_recoveries_end_as_one_cluster(cluster):
    voters = cluster.start(3, on_hosts=True)
    rivals = cluster.start(2, on_hosts=True)
    for key in KEYS:
        voters[0].client().put(key, program(key))
    check_entries(rivals)
    cluster.network.partition(rivals[0].host)
    lose(voters, seen_by=rivals)

    in_parallel(lambda rival: rival.cli("recover", "--yes"), rivals)
    for rival in rivals:
        rival.client().put(f"only on {rival.name}", b"value")
    assert rivals[0].status()["epoch"] != rivals[1].status()["epoch"]
    cluster.network.heal()

    cluster.check_whole()
    check_entries(rivals)
    assert rivals[0].keys("only on") == [f"only on {cluster.leader().name}"]
