"""A put is seen from every node, and outlives any of them."""

import pytest

import tpucache
from harness import MIB, all_raise, holders, in_parallel, program, wait_until, within

# Not a whole number of chunks, and more than one gRPC message holds.
VALUE = program("step", 5 * MIB + 17)


def test_a_put_on_any_node_is_read_whole_from_each(trio):
    for writer in trio:
        value = program(writer.name, len(VALUE))
        info = writer.client().put(writer.name, value)
        assert info.created and info.durable
        for reader in trio:
            assert reader.client().get(writer.name) == value


def test_a_finished_put_is_never_a_miss_elsewhere(trio):
    writer, reader = trio[1].client(), trio[2].client()
    for key in map(str, range(100)):
        assert reader.get(key) is None
        writer.put(key, program(key), wait=False)
        assert reader.get(key) == program(key)


@pytest.mark.parametrize(
    ("writer", "victim"),
    [(0, 0), (1, 0), (1, 1), (0, 1), (0, 2)],
    ids=["writing leader", "leader", "writing follower", "one follower", "other follower"],
)
def test_a_put_survives_the_death_of_any_one_node(cluster, trio, writer, victim):
    trio[writer].client().put("step", VALUE)
    trio[victim].kill()

    cluster.leader()
    for survivor in cluster.running:
        assert survivor.client().get("step") == VALUE
    assert cluster.running[0].client().put("later", b"value").created
    assert trio[victim].start().client().get("later") == b"value"


def test_a_put_survives_the_death_of_all_three(cluster, trio):
    uid = trio[1].client().put("step", VALUE).uid
    for node in trio:
        node.kill()

    in_parallel(lambda node: node.start(), trio)
    cluster.settle()
    for node in trio:
        assert node.client().get("step") == VALUE
        assert node.uids() == {"step": uid}


def test_of_racing_puts_one_wins_everywhere(trio):
    def put(number):
        return trio[number % 3].client().put("step", program(str(number)))

    infos = in_parallel(put, range(12))

    (winner,) = (number for number, info in enumerate(infos) if info.created)
    assert {info.uid for info in infos} == {infos[winner].uid}
    assert {node.client().get("step") for node in trio} == {program(str(winner))}


def test_a_removal_reaches_every_node_and_frees_its_disk(trio):
    trio[0].client().put("step", VALUE)
    assert all(node.client().get("step") == VALUE for node in trio)

    assert trio[1].client().remove("step")

    wait_until(lambda: all(node.client().get("step") is None for node in trio), "all miss")
    wait_until(lambda: not holders(trio, VALUE), "the blob is deleted")


def test_the_last_node_of_three_serves_what_it_holds_and_lets_workers_compile(trio):
    *dead, last = trio
    cache = last.client()
    cache.put("step", VALUE)
    for node in dead:
        node.kill()

    assert cache.get("step") == VALUE
    assert cache.get_or_compile("step", pytest.fail) == VALUE
    with within(10):
        assert cache.get_or_compile("new", lambda: b"compiled") == b"compiled"


def test_a_node_that_restarts_without_a_quorum_serves_what_it_had(trio):
    last = trio[1]
    last.client().put("step", VALUE)
    last.outlast_kill()
    for node in trio:
        node.kill()

    cache = last.start().client()

    assert last.http("/healthz")[0] == last.http("/readyz")[0] == 200
    assert cache.view("step") == VALUE

    # Without a leader nobody can say that a key is missing, let alone change one.
    calls = [lambda: cache.get("new"), lambda: cache.put("new", b""), lambda: cache.remove("step")]
    all_raise(tpucache.Unavailable, *calls)


def test_an_emptied_host_gets_the_catalog_and_fetches_what_is_asked_for(cluster, trio):
    trio[0].client().put("step", VALUE)

    emptied = cluster.replace(trio[2])

    assert emptied.client().get("step") == VALUE
    assert holders([emptied], VALUE)
