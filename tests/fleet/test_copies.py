"""A node on a copied data directory becomes a new member, keeps its programs, and says so."""

import shutil

import pytest

from harness import BINARY, blob_of, cli, in_parallel, program, wait_until

SAYS_SO = "as a new member, and keeps its programs"
BAKED = program("baked")


def await_distinct(cluster):
    def are_distinct():
        ids = [node.status_if_listening().get("id") for node in cluster.running]
        return None not in ids and len(set(ids)) == len(ids)

    wait_until(are_distinct, "each node has an id of its own")


def await_members(node, count):
    def up():
        return sum(it["up"] for it in node.status_if_listening().get("nodes", []))

    wait_until(lambda: up() == count, f"{count} are up")


@pytest.mark.parametrize("role", ["leader", "voter", "mirror"])
def test_hosts_that_start_from_the_image_of_a_member(cluster, role):
    cluster.start(4)
    source = {"leader": cluster.voters()[0], "voter": cluster.voters()[1]}.get(role)
    source = source or cluster.mirrors()[0]
    source.client().put("baked", BAKED)
    image, source_id = source.copy_data("image"), source.status()["id"]
    clones = [cluster.define().restore(image) for _ in range(2)]

    in_parallel(lambda node: node.start(), clones)

    await_distinct(cluster)
    cluster.check_whole()
    assert source.status()["id"] == source_id
    assert all(SAYS_SO in clone.log() and blob_of(clone, BAKED) for clone in clones)


def test_hosts_with_one_image_and_one_name(cluster, trio):
    source = cluster.add()
    source.client().put("baked", BAKED)
    source.stop()
    clones = [cluster.define(join=trio).restore(source.data_dir) for _ in range(3)]
    for clone in clones:
        clone.name = source.name

    in_parallel(lambda node: node.start(), clones)

    await_distinct(cluster)
    await_members(trio[0], 6)
    for number, clone in enumerate(clones):
        assert clone.client().put(f"{number}", b"value").created
        assert blob_of(clone, BAKED)


@pytest.fixture
def warmed(cluster):
    """A directory in which `run` has left one program."""
    directory = cluster.directory / "warmed"
    cli("run", "--data-dir", directory, "--", BINARY, "put", "baked", "-", stdin=BAKED)
    socket = directory / "tpucache.sock"
    wait_until(lambda: not socket.exists(), "the node of that run has gone")
    return directory


def test_directories_that_run_has_warmed_join_and_bring_their_entries(cluster, node, warmed):
    node.client().put("there", b"before")
    clones = [cluster.define(join=[node]).restore(warmed) for _ in range(3)]

    in_parallel(lambda clone: clone.start(), clones)

    await_members(node, 4)
    wait_until(lambda: node.client().get("baked") == BAKED, "the entry has been handed in")
    cluster.check_whole()
    assert all(clone.keys() == ["baked", "there"] and SAYS_SO in clone.log() for clone in clones)


@pytest.mark.parametrize("founder", [True, False], ids=["one without join", "all with join"])
def test_directories_that_run_has_warmed_make_one_cluster(cluster, warmed, founder):
    nodes = [cluster.define().restore(warmed) for _ in range(3)]
    for node in nodes[founder:]:
        node.join = [peer.peer_addr for peer in nodes]

    in_parallel(lambda node: node.start(), nodes)

    await_members(nodes[0], 3)
    cluster.check_whole()
    assert all(node.client().get("baked") == BAKED for node in nodes)


def test_a_voter_that_is_restored_from_an_older_copy_catches_up(cluster, trio):
    leader, voter, _ = trio
    voter.client().put("baked", BAKED)
    backup, old_id = voter.copy_data("backup"), voter.status()["id"]
    for number in range(50):
        leader.client().put(f"{number}", b"later")
    wait_until(lambda: len(voter.keys()) == 51, "the voter has all")

    voter.restore(backup).start()

    wait_until(lambda: SAYS_SO in voter.log(), "it has noticed")
    cluster.check_whole([voter.wait_ready(), leader, trio[2]])
    assert voter.status()["id"] != old_id
    assert len(voter.keys()) == 51 and blob_of(voter, BAKED)


def test_a_whole_cluster_whose_directories_are_moved_starts_as_itself(cluster, trio):
    trio[0].client().put("baked", BAKED)
    ids = [node.status()["id"] for node in trio]
    in_parallel(lambda node: node.kill(), trio)
    for node in trio:
        moved = node.copy_data(f"moved-{node.name}")
        shutil.rmtree(node.data_dir)
        node.data_dir = moved
        node.take_new_addresses()
    for node in trio:
        node.join = [peer.peer_addr for peer in trio]

    in_parallel(lambda node: node.start(), trio)

    cluster.check_whole()
    assert [node.status()["id"] for node in trio] == ids
    assert trio[1].client().get("baked") == BAKED
