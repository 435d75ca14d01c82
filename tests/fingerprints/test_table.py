"""The fingerprint table's rules, from Python and from the command line, across nodes."""

import pytest

from harness import wait_until
from tpucache import InvalidArgument, Unavailable

LARGEST = 2**64 - 1


def test_the_earliest_pair_wins_whichever_nodes_are_asked(cluster):
    a, b, c, mirror = (node.client().fingerprints for node in cluster.start(4))

    assert a.register_value(10, b"too early") is False
    b.register_key(1, 10)
    c.register_key(2, 10)
    assert (mirror.lookup(1), len(mirror)) == (None, 0)
    assert mirror.register_value(10, b"one") is True
    assert a.register_value(10, b"one") is False, "the same pair again"
    a.register_key(1, 11)
    assert b.register_value(11, b"other") is False, "the key is in a pair"
    b.register_key(3, 12)
    assert c.register_value(12, b"one") is False, "the value is in a pair"
    assert c.register_value(12, b"other") is True

    for table in (a, b, c, mirror):
        assert [table.lookup(key) for key in (1, 2, 3)] == [b"one", None, b"other"]
        assert len(table) == 2


def test_a_finished_write_is_seen_at_once_on_every_node(cluster):
    tables = [node.client().fingerprints for node in cluster.start(4)]

    for number in range(200):
        first, second, looks, counts = (tables[(number + step) % 4] for step in range(4))
        first.register_key(number, number)
        assert second.register_value(number, b"%d" % number)
        if number % 3:
            assert looks.lookup(number) == b"%d" % number
        else:
            assert len(counts) == number + 1


def test_any_64_bit_number_and_any_value_up_to_1_kib_is_taken(node):
    table = node.client().fingerprints
    pairs = {0: b"", 2**63: bytes(range(256)) * 4, LARGEST: b"\0"}

    for key, value in pairs.items():
        table.register_key(key, LARGEST - key)
        assert table.register_value(LARGEST - key, value)

    assert {key: table.lookup(key) for key in pairs} == pairs


def test_a_number_outside_64_bits_is_refused_and_changes_nothing(node):
    table = node.client().fingerprints
    table.register_key(1, 10)

    for number in (-1, 2**64):
        for call, arguments in [
            (table.register_key, (number, 10)),
            (table.register_key, (1, number)),
            (table.register_value, (number, b"value")),
            (table.lookup, (number,)),
        ]:
            with pytest.raises(InvalidArgument, match="64"):
                call(*arguments)

    assert len(table) == 0
    assert table.register_value(10, b"value")


def test_pairs_and_half_pairs_survive_the_death_of_all_nodes(cluster, trio):
    table = trio[1].client().fingerprints
    table.register_key(1, 10)
    table.register_value(10, b"whole")
    table.register_key(2, 20)

    for node in trio:
        node.kill()
    for node in trio:
        node.start(wait=False)
    for node in trio:
        node.wait_ready()
    cluster.settle()

    assert table.register_value(20, b"finished later")
    assert (table.lookup(1), table.lookup(2)) == (b"whole", b"finished later")


def test_without_a_quorum_a_hit_is_served_but_a_miss_is_not_claimed(trio):
    table = trio[2].client().fingerprints
    table.register_key(1, 10)
    table.register_value(10, b"value")
    wait_until(lambda: trio[2].status()["fingerprints"] == 1, "its replica has the pair")

    trio[0].kill()
    trio[1].kill()

    assert table.lookup(1) == b"value"
    with pytest.raises(Unavailable):
        table.lookup(2)


def test_the_command_fills_and_reads_the_same_table(cluster):
    writer, reader = cluster.start(2)

    writer.cli("fingerprint", "register-key", LARGEST, 10)
    assert writer.cli("fingerprint", "register-value", 10, "a value").text == "true\n"
    assert reader.cli("fingerprint", "register-value", 10, "late", expect=None).text == "false\n"

    assert reader.cli("fingerprint", "lookup", LARGEST).text.removesuffix("\n") == "a value"
    assert reader.cli("fingerprint", "count").text == "1\n"
    assert reader.client().fingerprints.lookup(LARGEST) == b"a value"


def test_the_commands_exit_status_tells_a_miss_from_a_mistake(node):
    assert node.cli("fingerprint", "lookup", 1, expect=1).stdout == b""
    for number in ("-1", 2**64, "one"):
        node.cli("fingerprint", "lookup", number, expect=2)
    too_long = node.cli("fingerprint", "register-value", 1, "x" * 1025, expect=None)
    assert too_long.code > 1
    assert "1024" in too_long.stderr
