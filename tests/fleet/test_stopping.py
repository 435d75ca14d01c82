"""SIGTERM: a node hands over its leadership, its vote and its last copies, and clients move on."""

import signal

import pytest

import tpucache
from harness import MIB, holders, in_parallel, program, wait_until, within
from harness.ledger import Ledger


def stop(*nodes):
    with within(10):
        assert in_parallel(lambda node: node.stop(), nodes) == [0] * len(nodes)


def test_a_stopping_leader_has_a_successor_before_it_exits(cluster, trio):
    leader, *followers = trio

    with Ledger(followers[0]) as ledger:
        stop(leader)
        # An election would begin only now, and take a timeout.
        assert "leader" in {follower.status()["role"] for follower in followers}
        ledger.wait_for_progress()

    assert ledger.refused == []
    ledger.check(followers[1])


@pytest.mark.parametrize("seat", [0, 1], ids=["leader", "follower"])
def test_a_stopping_voter_gives_its_vote_to_a_mirror(cluster, trio, seat):
    (mirror,) = cluster.start(1)

    stop(trio[seat])

    assert set(cluster.voters()) == {*trio, mirror} - {trio[seat]}


def test_all_voters_stop_at_once_and_the_mirrors_carry_on(cluster):
    doomed = cluster.start(3, "--failure-domain", "slice-a")
    doomed[0].client().put("step", program("step"))
    heirs = cluster.start(3, "--failure-domain", "slice-a")

    stop(*doomed)

    assert set(cluster.voters()) == set(heirs)
    assert heirs[0].client().get("step") == program("step")


def test_three_of_five_voters_stop_at_once_and_the_rest_keep_their_quorum(cluster):
    cluster.start(5, "--stable")
    mirrors = cluster.start(2)
    doomed = cluster.voters()[-3:]

    stop(*doomed)

    assert mirrors[0].client().put("step", program("step")).created
    cluster.check_whole()


@pytest.mark.parametrize("together", [False, True], ids=["in turn", "together"])
def test_a_stable_node_writes_alone_after_its_visitors_have_stopped(cluster, together):
    (stable,) = cluster.start(1, "--stable")
    visitors = cluster.start(2)

    for leaving in [visitors] if together else [visitors[:1], visitors[1:]]:
        stop(*leaving)

    assert stable.client().put("step", program("step")).created
    assert stable.restart().client().put("next", program("next")).created
    in_parallel(lambda node: node.start(), visitors)
    cluster.check_whole()


def test_the_last_voter_of_three_writes_after_its_leader_and_the_other_have_stopped(trio):
    stop(*trio[:2])

    assert trio[2].client().put("step", program("step")).created


def test_last_copies_go_to_nodes_that_are_not_stopping_too(cluster, trio):
    # Stable nodes in two domains draw each other's second copies.
    doomed = cluster.start(2, "--stable")
    values = {key: program(key, MIB) for key in map(str, range(10))}
    for key, value in values.items():
        doomed[0].client().put(key, value)
        assert holders(cluster.nodes, value) == doomed

    stop(*doomed)

    assert all(holders(trio, value) for value in values.values())
    cluster.leader()
    assert {key: trio[0].client().get(key) for key in values} == values


def test_a_whole_cluster_stops_in_time_and_starts_again(cluster):
    nodes = cluster.start(4)
    nodes[0].client().put("step", program("step"))

    stop(*nodes)

    in_parallel(lambda node: node.start(), nodes)
    cluster.check_whole()
    assert nodes[-1].client().get("step") == program("step")


def test_a_node_stops_in_time_though_its_peers_are_frozen(trio):
    trio[0].client().put("step", program("step"))
    for peer in trio[1:]:
        peer.freeze()

    stop(trio[0])


def test_ctrl_c_stops_a_node_as_sigterm_does(node):
    node.process.signal(signal.SIGINT)

    assert node.process.wait(10) == 0
    assert not node.socket.exists()


@pytest.mark.parametrize(
    ("address", "outage", "comeback"),
    [("addr", "stop", "start"), ("tcp_addr", "kill", "start"), ("addr", "freeze", "thaw")],
)
def test_a_client_moves_down_its_list_and_back(cluster, address, outage, comeback):
    # Two separate clusters, so that each answer shows who gave it.
    first, second = (cluster.add(join=[]) for _ in range(2))
    for node in [first, second]:
        node.client().put("who", node.name.encode())
    addresses = f"{getattr(first, address)},{second.tcp_addr}"
    cache = tpucache.Client(addresses)
    assert cache.get("who").decode() == first.name

    getattr(first, outage)()
    assert cache.get("who").decode() == second.name
    assert first.cli("get", "who", "-o", "-", "--addr", addresses).text == second.name

    getattr(first, comeback)()
    wait_until(lambda: cache.get("who").decode() == first.name, "the client is back")
