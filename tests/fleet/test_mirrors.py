"""Mirrors: the whole API and a lasting replica, without a vote and without being in the way."""

import pytest

from harness import MIB, in_parallel, program, wait_until
from harness.asker import ask, keep_waiting, next_compiler, share_result


@pytest.fixture
def mirror(cluster, trio):
    (mirror,) = cluster.start(1)
    assert mirror.status()["role"] == "mirror"
    return mirror


def test_a_mirror_serves_the_whole_api(cluster, trio, mirror):
    cache = mirror.client()

    assert cache.put("mine", program("mine")).durable
    assert trio[1].client().get("mine") == program("mine")
    trio[1].client().put("theirs", program("theirs"))
    assert cache.view("theirs") == program("theirs")
    assert cache.remove("theirs")
    assert mirror.keys() == ["mine"]

    compiler, waiters = next_compiler(ask(cluster, [mirror] * 2, "step"))
    waiters += ask(cluster, trio, "step")
    keep_waiting(waiters)
    share_result(compiler, waiters)


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_mirrors_replica_survives_a_restart_with_nobody_to_ask(trio, mirror, ending):
    cache = mirror.client()
    for key in ["kept", "removed"]:
        cache.put(key, program(key))
    cache.remove("removed")
    mirror.outlast_kill()
    for voter in trio:
        voter.kill()

    getattr(mirror, ending)()
    mirror.start()

    assert mirror.keys() == ["kept"]
    assert mirror.client().get("kept") == program("kept")


def test_a_hundred_mirrors_follow_one_leader_and_then_the_next(cluster, trio):
    mirrors = [cluster.define(join=trio).start(wait=False) for _ in range(100)]
    for mirror in mirrors:
        mirror.wait_ready()
    value = program("step", MIB)
    mirrors[0].client().put("step", value)

    assert set(in_parallel(lambda mirror: mirror.client().get("step"), mirrors)) == {value}
    assert set(cluster.voters()) == set(trio)

    trio[0].kill()
    cluster.leader()
    mirrors[-1].client().put("later", b"value")
    for mirror in mirrors:
        wait_until(lambda m=mirror: m.keys() == ["later", "step"], f"{mirror} has the entry")


def test_a_frozen_mirror_is_cut_off_and_catches_up_when_it_thaws(trio, mirror):
    leader = trio[0]

    mirror.freeze()
    wait_until(lambda: mirror.name not in leader.members(), "the mirror is cut off")
    assert leader.client().put("meanwhile", b"value").durable
    mirror.thaw()

    wait_until(lambda: mirror.keys() == ["meanwhile"], "the mirror has caught up")
    assert mirror.client().get("meanwhile") == b"value"


@pytest.mark.system
def test_a_slow_mirror_neither_holds_up_nor_bloats_the_leader(cluster):
    leader, mirror = cluster.start(2, on_hosts=True)
    cache = leader.client()

    def churn(size):
        """Makes `size` bytes of changes, and leaves the catalog as it was."""

        def put_and_remove(number):
            key = f"{number}/".ljust(4096, "k")
            cache.put(key, b"", wait=False)
            cache.remove(key)

        in_parallel(put_and_remove, range(size // 8192), threads=16)

    churn(16 * MIB)  # Fills the log to its usual length.
    usual = leader.process.memory()

    mirror.host.throttle("1mbit")  # At which the next changes would take over four minutes.
    churn(32 * MIB)
    cache.put("meanwhile", b"value", wait=False)

    assert mirror.status()["applied"] < leader.status()["applied"]
    assert leader.process.memory() - usual < 20 * MIB
    mirror.host.throttle(None)
    wait_until(lambda: mirror.keys() == ["meanwhile"], "the mirror has caught up")


def test_a_node_that_stays_away_is_forgotten_and_may_still_return(cluster):
    leader, mirror = cluster.start(2, "--forget-after", "2s")

    def listed():
        return {member["name"]: member["up"] for member in leader.status()["nodes"]}

    mirror.kill()

    wait_until(lambda: listed().get(mirror.name) is False, "the mirror is shown as down")
    wait_until(lambda: mirror.name not in listed(), "the mirror is forgotten")
    mirror.start()
    cluster.check_whole()


@pytest.mark.parametrize("role", ["voter", "mirror"])
def test_what_was_removed_while_a_node_was_away_stays_removed(cluster, trio, mirror, role):
    away = mirror if role == "mirror" else trio[2]
    away.client().put("removed", program("removed"))
    away.kill()
    assert trio[0].client().remove("removed")

    away.start()

    wait_until(lambda: away.keys() == [], "the node has caught up")
    wait_until(lambda: not away.blob_files(), "the node has deleted the blob")
    cluster.check_whole()
    assert [node.client().get("removed") for node in cluster.nodes] == [None] * 4
