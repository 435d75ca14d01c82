"""What any node says of the cluster's hits, entries and compiles."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tpucache
from harness import BINARY, keeps, wait_until
from why.asking import call

STEP = f"jit_step-{'a' * 64}"


def test_every_node_knows_the_hits_of_all(trio):
    cache = trio[0].client()
    cache.put(STEP, b"small", notes={"compile_seconds": "2.5"})
    cache.put("big", bytes(1000), notes={"compile_seconds": "nan"})
    for number in range(12):
        cache.put(f"unused/{number}", b"x")

    for node, key in ((trio[0], STEP), (trio[1], STEP), (trio[1], STEP), (trio[1], "big")):
        assert node.client().get(key)

    def used():
        return [(it.key.prefix, it.hits) for it in call(trio[2], "Activity").most_used]

    wait_until(lambda: used() == [(STEP, 3), ("big", 1)], "the hits are counted")
    biggest = call(trio[2], "Activity").biggest
    assert [entry.size for entry in biggest] == [1000, 5, *[1] * 8]
    described = call(trio[2], "Describe", key={"prefix": STEP})
    assert (described.function, described.hits) == ("jit_step", 3)
    assert {node.version for node in call(trio[2], "Status").nodes} == {tpucache.__version__}


def test_a_compile_is_listed_with_its_waiters_until_it_ends(trio, monkeypatch):
    monkeypatch.setenv("TPUCACHE_JOB", "training")

    def compiles():
        return call(trio[2], "Activity").compiles

    with ThreadPoolExecutor(1) as pool, trio[0].client().claim(STEP):
        pool.submit(trio[1].client().claim, STEP)
        wait_until(lambda: compiles()[0].waiters == 1, "the waiter is listed")
        (compile,) = compiles()

    assert (compile.key, compile.function, compile.job) == (STEP, "jit_step", "training")
    assert trio[0].name in compile.holder
    wait_until(lambda: not compiles(), "the waiter has dropped the lease that passed to it")


def test_a_gathering_group_says_how_long_it_has_waited(node):
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(node.client().barrier, "stuck", size=2, timeout=60)
        wait_until(
            lambda: any(300 < group.waited_ms < 60_000 for group in call(node, "Status").groups),
            "it has waited a while",
        )
        node.client().barrier("stuck", size=2)
        first.result()


def test_a_new_leader_knows_how_long_a_group_has_waited_and_a_compile_has_run(cluster, trio):
    def ages():
        (group,), (compile,) = call(trio[1], "Status").groups, call(trio[1], "Activity").compiles
        return group.waited_ms / 1000, time.time() - compile.since_unix_ms / 1000

    def are_listed():
        return call(trio[1], "Status").groups and call(trio[1], "Activity").compiles

    cluster.spawn("rank", BINARY, "barrier", "start", "--size", 2, env=trio[1].client_env)
    with trio[2].client().claim(STEP):
        wait_until(lambda: are_listed() and min(ages()) > 3, "both have lasted a while")
        trio[0].kill()
        cluster.leader()
        wait_until(are_listed, "both are replayed")

        assert min(ages()) > 3


def test_a_rank_that_has_timed_out_is_missing(cluster, node):
    arrive = ["barrier", "start", "--size", 3, "--rank"]
    cluster.spawn("rank", BINARY, *arrive, 0, env=node.client_env)
    wait_until(lambda: node.status()["groups"], "the first rank waits")

    node.cli(*arrive, 1, "--timeout", 0.2, expect=3)

    assert node.status()["groups"][0]["missing_ranks"] == [1, 2]


@pytest.mark.slow
def test_hits_reach_the_catalog_and_outlive_a_restart(node):
    node.client().put("key", b"program")
    assert node.client().get("key") == node.client().get("key")

    def hits():
        return call(node, "Describe", key={"prefix": "key"}).hits

    keeps(lambda: hits() == 2, "they count once, while a new cluster's log comes to rest", 5)
    before = call(node, "Status").applied
    wait_until(lambda: call(node, "Status").applied > before, "they are in the log", 90)

    node.restart()

    assert hits() == 2
