"""An entry lives for as long as it is used, anywhere, and for its time to live after that."""

import time

import pytest

import tpucache
from harness import cli, holders, in_parallel, keeps, program, wait_until

SECONDS = 3
FLAGS = ("--time-to-live", f"{SECONDS}s")
# An entry goes up to a tenth of its time to live and three seconds late.
SURELY_EXPIRED = 1.1 * SECONDS + 4


def test_an_unused_entry_expires_and_a_hit_of_any_kind_on_any_node_keeps_one(cluster):
    nodes = cluster.start(4, *FLAGS)
    (leader, voter, _), (mirror,) = cluster.voters(), cluster.mirrors()
    near, far = mirror.client(), tpucache.Client(voter.tcp_addr)
    uses = {
        "get": near.get,
        "view": near.view,
        "lookup": lambda key: near.lookup(f"{key}:0"),
        "get_or_compile": lambda key: near.get_or_compile(key, pytest.fail),
        "over tcp": far.get,
        "on the leader": leader.client().get,
    }
    cache = leader.client()
    cache.fingerprints.register_key(1, 2)
    cache.fingerprints.register_value(2, b"fingerprint")
    put_at = time.monotonic()
    in_parallel(lambda key: cache.put(key, program(key), wait=False), [*uses, "unused"])

    def in_use():
        return all(use(key) is not None for key, use in uses.items())

    wait_until(lambda: in_use() and not leader.keys("unused"), "the unused entry expires")
    assert time.monotonic() - put_at >= SECONDS
    keeps(in_use, "the others stay", SECONDS)
    assert leader.keys() == sorted(uses)
    wait_until(lambda: not holders(nodes, program("unused")), "its files are deleted")

    wait_until(lambda: not any(node.blob_files() for node in nodes), "all expire in their turn")
    assert cache.put("unused", b"again").created
    assert cache.fingerprints.lookup(1) == b"fingerprint"


def test_leader_changes_and_restarts_do_not_expire_what_is_in_use(cluster):
    nodes = cluster.start(3, *FLAGS)
    leader, user, _ = cluster.voters()
    cache = user.client()
    uid = cache.put("used", b"value").uid

    def hits():
        return cache.get("used") == b"value"

    leader.kill()
    keeps(hits, "it is served under a new leader", SURELY_EXPIRED)
    leader.start()
    for node in nodes:
        if node is not user:
            node.kill()
    keeps(hits, "it is served without a quorum", SURELY_EXPIRED)
    for node in nodes:
        if node is not user:
            node.start(wait=False)
    wait_until(lambda: hits() and user.status()["leader"], "the quorum is back")
    keeps(hits, "it is served once the quorum is back", 4)
    wait_until(lambda: hits() and all(it["up"] for it in user.status()["nodes"]), "all are back")

    assert all(node.uids() == {"used": uid} for node in nodes)


def test_hits_that_were_made_without_a_leader_count(cluster):
    leader, mirror = cluster.start(2, "--time-to-live", "8s")
    cache = mirror.client()
    cache.put("used", b"value")
    cache.put("unused", b"other")
    leader.freeze()
    keeps(lambda: cache.get("used"), "it is served without a leader", 6)
    leader.thaw()

    wait_until(lambda: not leader.keys("unused"), "the unused entry expires")

    assert leader.keys() == ["used"]


def test_last_use_is_listed_and_survives_a_restart(cluster):
    node = cluster.add("--time-to-live", "20s")
    node.client().put("step", b"value")

    def last_used():
        return node.cli("ls", "--json").json()[0]["used_unix_ms"]

    first = last_used()
    wait_until(lambda: node.client().get("step") and last_used() != first, "the use is recorded")
    node.restart()

    assert last_used() > first


def test_zero_means_never_and_a_time_to_live_that_is_set_later_applies(cluster):
    node = cluster.add(env={"TPUCACHE_TIME_TO_LIVE": "0"})
    node.client().put("step", b"value")
    keeps(lambda: node.keys() == ["step"], "the entry stays", 4)

    node.flags += FLAGS
    node.restart()

    wait_until(lambda: node.keys() == [], "the entry expires")


@pytest.mark.parametrize("span", ["soon", "-1d", "3 parsecs", "9" * 30 + "d"])
def test_a_time_to_live_that_is_no_span_of_time_is_refused(cluster, span):
    refused = cli(*cluster.define(f"--time-to-live={span}").arguments, expect=2, timeout=20)

    assert "--time-to-live" in refused.stderr
