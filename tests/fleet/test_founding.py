"""No founding or recovery takes anything from a cluster that has kept its quorum."""

import pytest

from harness import cli, in_parallel, keeps, program, wait_until

NAMED = ("--cluster-id", "production")


def fill(node, prefix, count=10):
    keys = [f"{prefix}/{number}" for number in range(count)]
    for key in keys:
        assert node.client().put(key, program(key)).durable
    return keys


def await_one_cluster(cluster, keys):
    cluster.check_whole()
    for node in cluster.running:
        assert [node.client().get(key) for key in keys] == [program(key) for key in keys]


@pytest.mark.parametrize("attempt", range(3))  # Epochs have a random part.
def test_a_wiped_founder_joins_the_cluster_that_it_once_founded(cluster, attempt):
    founder, other, _ = cluster.start(3, *NAMED)
    keys = fill(other, "kept")
    other.client().pin(keys[0])

    founder.wipe().start()

    await_one_cluster(cluster, keys)
    assert founder.cli("show", keys[0], "--json").json()["pinned"]


def test_a_wiped_founder_that_has_gathered_company_still_gives_way(cluster):
    founder, *others = cluster.start(3, *NAMED)
    keys = fill(others[0], "kept")
    founder.wipe().take_new_addresses()
    founder.start()
    company = cluster.add(*NAMED, join=[founder])
    cluster.settle([founder, company])
    keys += fill(company, "meanwhile")

    founder.join = [others[0].peer_addr]
    founder.restart()

    wait_until(lambda: others[0].keys() == sorted(keys), "both sets of entries are there")
    await_one_cluster(cluster, keys)


def test_a_recovery_from_nothing_gives_way_to_the_cluster_that_it_could_not_reach(cluster):
    nodes = cluster.start(3, *NAMED)
    keys = fill(nodes[0], "kept")
    in_parallel(lambda node: node.freeze(), nodes)
    empty = cluster.add(*NAMED)
    empty.cli("recover", "--yes")

    in_parallel(lambda node: node.thaw(), nodes)

    await_one_cluster(cluster, keys)


@pytest.mark.system
@pytest.mark.parametrize("seat", [0, 1], ids=["leader", "follower"])
def test_a_restore_drill_takes_nothing_from_the_cluster(cluster, seat):
    cluster.start(3, on_hosts=True)
    source = cluster.voters()[seat]
    keys = fill(source, "yesterday")
    backup = source.copy_data("backup")
    keys += fill(source, "today", 20)
    drill = cluster.define(host=cluster.network.add_host(), join=[]).restore(backup)
    cluster.network.partition(drill.host)
    drill.start().cli("recover", "--yes")
    drill.stop()

    cluster.network.heal()
    drill.start()

    await_one_cluster(cluster, keys)


def expecting(cluster, count):
    nodes = [cluster.define("--bootstrap-expect", count) for _ in range(count)]
    for node in nodes:
        node.join = [peer.peer_addr for peer in nodes]
    return nodes


def test_nodes_with_the_same_flags_found_one_cluster_once_all_are_there(cluster):
    *early, last = expecting(cluster, 3)
    in_parallel(lambda node: node.start(), early)
    keeps(lambda: not any(node.has_joined for node in early), "two do not found it", seconds=2)

    last.start()

    cluster.check_whole()
    assert sum("founding an epoch" in node.log() for node in cluster.nodes) == 1


def test_each_node_of_a_bootstrapped_cluster_can_be_wiped(cluster):
    nodes = in_parallel(lambda node: node.start(), expecting(cluster, 3))
    epoch = cluster.settle().status()["epoch"]
    keys = fill(nodes[0], "kept")

    for node in nodes:
        await_one_cluster(cluster, keys)
        wiped = node.wipe().start()
        wait_until(lambda wiped=wiped: wiped.status()["role"] != "mirror", "it votes again")

    await_one_cluster(cluster, keys)
    assert nodes[0].status()["epoch"] == epoch


@pytest.mark.system
def test_a_partition_at_the_start_ends_in_one_cluster(cluster):
    hosts = [cluster.network.add_host() for _ in range(5)]
    nodes = [cluster.define("--bootstrap-expect", 3, host=host) for host in hosts]
    for node in nodes:
        node.join = [peer.peer_addr for peer in nodes]
    cluster.network.partition(*hosts[:2])
    in_parallel(lambda node: node.start(), nodes)
    cluster.settle(nodes[2:])
    keys = fill(nodes[2], "kept")
    assert not any(node.has_joined for node in nodes[:2])

    cluster.network.heal()

    await_one_cluster(cluster, keys)


def test_bootstrap_expect_needs_join(cluster):
    refusal = cli(*cluster.define("--bootstrap-expect", 3).arguments, expect=2)

    assert "--join" in refusal.stderr
