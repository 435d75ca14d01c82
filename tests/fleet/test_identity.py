"""Names and addresses come and go. None of it splits the cluster or damages the log."""

import select
import socket
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from harness import free_address, in_parallel, keeps, program, wait_until


@pytest.fixture
def uids(trio):
    """Entries that were put through each node of the trio."""
    return {node.name: node.client().put(node.name, program(node.name)).uid for node in trio}


def check_intact(cluster, uids, among=None):
    cluster.check_whole(among)
    for node in among or cluster.running:
        assert node.uids() == uids
        assert all(node.client().get(key) == program(key) for key in uids)


@pytest.mark.parametrize("seat", [0, 1], ids=["leader", "follower"])
def test_a_wiped_node_under_its_old_name_and_address_is_a_new_node(cluster, trio, uids, seat):
    old_id = trio[seat].status()["id"]

    wiped = cluster.replace(trio[seat])

    assert wiped.status()["id"] != old_id
    check_intact(cluster, uids)


def test_a_wiped_node_does_not_inherit_its_vote(cluster, trio):
    leader, witness, ignorant = trio
    ignorant.kill()
    uid = leader.client().put("step", program("step")).uid
    leader.kill()
    witness.wipe().join = [leader.peer_addr, ignorant.peer_addr]

    # With the wiped node's vote, the one that never saw the entry would be elected.
    witness.start(wait=False)
    ignorant.start()
    keeps(lambda: ignorant.status()["role"] != "leader", "there is no quorum", seconds=4)

    leader.start()
    witness.wait_ready()
    check_intact(cluster, {"step": uid})


def test_a_wiped_founder_without_join_founds_a_cluster_that_the_others_ignore(cluster, trio, uids):
    founder, *others = cluster.nodes

    founder.wipe().start()
    founder.client().put("stray", b"value")

    cluster.leader(others)
    assert others[0].client().put("later", b"value").created
    assert founder.status()["cluster"] != others[0].status()["cluster"]
    assert founder.keys() == ["stray"]
    assert others[0].keys() == sorted([*uids, "later"])


def test_nodes_swap_addresses(cluster, trio, uids):
    first, second = trio[:2]
    first.kill()
    second.kill()
    first.peer_addr, second.peer_addr = second.peer_addr, first.peer_addr

    in_parallel(lambda node: node.start(), [first, second])

    check_intact(cluster, uids)


def test_every_node_restarts_on_a_new_address_in_turn(cluster, trio, uids):
    for node in trio:
        node.kill()
        node.take_new_addresses()
        node.start()
        cluster.settle()

    check_intact(cluster, uids)


def test_every_node_restarts_on_a_new_address_at_once(cluster, trio, uids):
    cluster.start(1)
    for node in cluster.nodes:
        node.kill()
        node.take_new_addresses()
    # As behind a DNS name: any one current address must be enough.
    for node in cluster.nodes:
        node.join = [cluster.nodes[-1].peer_addr]

    in_parallel(lambda node: node.start(), cluster.nodes)

    check_intact(cluster, uids)


@pytest.mark.system
def test_nodes_that_listen_on_every_interface_are_dialled_where_they_advertise(cluster):
    for _ in range(3):
        node = cluster.define(host=cluster.network.add_host())
        advertised = node.peer_addr
        node.flags = ["--advertise", advertised]
        node.peer_addr = advertised.replace(node.host.ip, "0.0.0.0")
        node.start()
        node.peer_addr = advertised  # For the next ones to join.

    cluster.check_whole()
    for name, member in node.members().items():
        assert member["address"] == cluster[name].peer_addr


def test_a_name_stands_for_an_address_in_join(cluster, node):
    joiner = cluster.define()
    joiner.join = [node.peer_addr.replace("127.0.0.1", "localhost")]

    joiner.start()

    cluster.check_whole()


def test_a_node_pointed_at_another_cluster_stays_in_its_own(cluster, trio, uids):
    stranger = cluster.add(join=[])
    stranger.client().put("foreign", b"value")
    misled = trio[1]

    misled.join = [stranger.peer_addr]
    stranger.join = [node.peer_addr for node in trio]
    for node in [misled, stranger]:
        node.restart()

    keeps(lambda: list(stranger.members()) in ([], [stranger.name]), "it is alone", seconds=2)
    check_intact(cluster, uids, among=trio)
    assert stranger.name not in trio[0].members()
    assert stranger.keys() == ["foreign"]


def test_five_nodes_that_start_before_their_founder_wait_for_it(cluster):
    founder, *early = (cluster.define() for _ in range(6))
    for node in early:
        node.join = [peer.peer_addr for peer in cluster.nodes]
        node.start(wait=False)
    for node in early:
        node.wait_ready()

    keeps(lambda: not any(node.has_joined for node in early), "none founds a cluster", seconds=2)
    founder.start()

    cluster.check_whole()
    assert len(cluster.voters()) == 3


def test_a_node_joins_by_a_name_among_addresses_that_lead_nowhere(cluster):
    (founder,) = cluster.start(1)
    founder.client().put("key", b"value")
    by_name = founder.peer_addr.replace("127.0.0.1", "localhost")
    assert by_name != founder.peer_addr

    newcomer = cluster.add("--join", f"{free_address()},{by_name}", join=[])

    assert newcomer.client().get("key") == b"value"


def test_a_node_without_a_leader_dials_all_of_a_long_join_but_few_at_a_time(cluster):
    node, dials = cluster.define(), Counter()
    with ExitStack() as stack:
        seeds = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(40)]
        node.join = [f"127.0.0.1:{seed.getsockname()[1]}" for seed in seeds]
        started = time.monotonic()
        node.start(wait=False)

        def all_are_dialled_twice():
            for seed in select.select(seeds, [], [], 1)[0]:
                seed.accept()[0].close()
                dials[seed] += 1
            return all(dials[seed] >= 2 for seed in seeds)

        wait_until(all_are_dialled_twice, "every host is dialled again", timeout=60, poll=0)

    # It greets each host once as it starts. After that it dials two in each round.
    rounds = 1 + (time.monotonic() - started) / 0.1
    assert dials.total() <= len(seeds) + 2 * rounds
