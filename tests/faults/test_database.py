"""A damaged database is set aside and never believed, and a newer one is left alone."""

import pytest

from faults.damage import contents, deleted, emptied, garbage, truncated
from harness import blob_of, cli, program, wait_until

VALUE = program("step")
LOG, SNAPSHOT, IDENTITY = "raft/*/log.redb", "raft/*/snapshot", "identity.json"

each_file = pytest.mark.parametrize(
    "file", [LOG, SNAPSHOT, IDENTITY], ids=["log", "snapshot", "identity"]
)
each_damage = pytest.mark.parametrize("damage", [garbage, truncated, emptied, deleted])


def spoil(node, file, damage):
    node.kill()
    (path,) = node.data_dir.glob(file)
    damage(path)


def check_rejoins_as_a_new_node(node, file, damage):
    uid = node.client().put("step", VALUE).uid
    before, blob = node.status(), blob_of(node, VALUE).stat()
    spoil(node, file, damage)

    node.start()

    assert node.client().put("later", b"value").created
    after = node.status()
    assert after["id"] != before["id"] and after["cluster"] == before["cluster"]
    assert node.client().get("step") == VALUE and node.uids()["step"] == uid
    assert blob_of(node, VALUE).stat().st_mtime_ns == blob.st_mtime_ns, "it kept its blob"
    assert any((node.data_dir / "damaged").iterdir()) and "damaged" in node.log()


@each_file
@each_damage
def test_a_voter_sets_a_damaged_database_aside_and_rejoins(trio, file, damage):
    check_rejoins_as_a_new_node(trio[2], file, damage)


@each_file
@each_damage
def test_a_mirror_sets_a_damaged_database_aside_and_rejoins(cluster, file, damage):
    _, mirror = cluster.start(2)

    check_rejoins_as_a_new_node(mirror, file, damage)


def test_a_damaged_leader_without_join_founds_no_rival_and_votes_again(cluster, trio):
    founder = cluster.nodes[0]
    wait_until(lambda: "n3" in (founder.data_dir / "contacts.json").read_text(), "it knows all")

    check_rejoins_as_a_new_node(founder, IDENTITY, deleted)

    cluster.check_whole()


def test_a_cluster_whose_only_voter_is_damaged_is_recovered_from_its_mirror(cluster):
    voter, mirror = cluster.start(2)
    uid = mirror.client().put("step", VALUE).uid
    spoil(voter, LOG, garbage)
    voter.start()

    mirror.cli("recover", "--yes")

    cluster.check_whole()
    assert voter.client().get("step") == VALUE and voter.uids() == {"step": uid}


@each_file
@each_damage
def test_the_only_node_stops_and_says_what_to_do(node, file, damage):
    node.client().put("step", VALUE)
    spoil(node, file, damage)

    # Nor does a supervisor that starts it again elsewhere get an empty cache in silence.
    for _ in range(2):
        message = cli(*node.arguments, expect=3, timeout=20).stderr.splitlines()[-1]
        assert "damaged" in message and f"delete {node.data_dir}" in message
        node.take_new_addresses()
    assert blob_of(node, VALUE)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_an_altered_record_is_neither_believed_nor_dropped_in_silence(node, end):
    node.client().put("key A", VALUE)
    getattr(node, end)()

    spoil(node, LOG, lambda log: log.write_bytes(log.read_bytes().replace(b"key A", b"key B")))

    assert "damaged" in cli(*node.arguments, expect=3, timeout=20).stderr


@pytest.mark.parametrize("file", ["contacts.json", "raft/*/committed"], ids=["contacts", "commit"])
def test_damage_to_a_file_that_is_only_a_hint_costs_nothing(cluster, file):
    _, node = cluster.start(2)
    node.client().put("step", VALUE)
    identity = node.status()["id"]

    for damage in [garbage, truncated, deleted]:
        wait_until(lambda: list(node.data_dir.glob(file)), "the file is there")
        spoil(node, file, damage)

        assert node.start().client().get("step") == VALUE
        assert node.status()["id"] == identity


def test_a_newer_format_is_not_taken_for_damage_and_not_a_byte_of_it_changes(cluster):
    _, node = cluster.start(2)
    node.client().put("step", VALUE)
    for file in [LOG, SNAPSHOT, IDENTITY]:
        spoil(node, file, garbage)  # As a later version's files may well look to this one.
    (node.data_dir / "tmp" / "draft").write_text("half of a blob")
    (node.data_dir / "format").write_text("tpucache 999\n")
    before = contents(node.data_dir)

    message = cli(*node.arguments, expect=3, timeout=20).stderr

    assert "format 999" in message and "upgrade" in message
    assert contents(node.data_dir) == before


def test_a_snapshot_that_is_damaged_under_a_running_leader_poisons_no_joiner(cluster, node):
    node.client().put("step", VALUE)
    garbage(*node.data_dir.glob(SNAPSHOT))

    (joiner,) = cluster.start(1)

    assert joiner.client().get("step") == VALUE
