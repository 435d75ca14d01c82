"""What the nodes remember of misses and inactive workers, and through what."""

import grpc
import pytest

import tpucache
from harness import wait_until
from why.asking import call, lookups, misses_of, why_key


@pytest.fixture
def as_job(monkeypatch):
    def client(node, job):
        monkeypatch.setenv("TPUCACHE_JOB", job)
        return node.client()

    return client


def report(node, key, **fields):
    return call(node, "ReportMisses", reports=[{"key": {"prefix": key}, **fields}]).misses[0]


def test_each_way_to_miss_counts_once(node):
    cache = node.client()
    lazy = tpucache.Key("model", session_handle="session", const_fingerprint=lambda: "constants")

    for count, miss in enumerate(
        (
            lambda: cache.get("absent"),
            lambda: cache.get("absent"),
            lambda: cache.get(lazy),
            lambda: cache.get_or_compile("plain", lambda: b"program"),
            lambda: cache.get_or_compile(lazy, lambda: b"program"),
        ),
        start=1,
    ):
        miss()
        assert lookups(node) == (0, count)


def test_a_key_says_how_it_stands_whether_or_not_it_has_missed(cluster, as_job):
    node = cluster.add("--time-to-live", "2s")
    cache = as_job(node, "writer")
    assert not why_key(node, "key").known

    cache.put("key", b"program")
    cache.pin("key")
    assert why_key(node, "key").state[0].text.endswith('ago by job "writer"')

    cache.unpin("key")
    wait_until(lambda: why_key(node, "key").state[0].kind == "expired", "it has expired")
    assert cache.get("key") is None
    assert misses_of(node, "writer", 1)[0].explanation.startswith("expired ")


def test_the_name_of_a_function_says_what_is_stored_of_it(node):
    key = f"jit_step-{'0' * 64}"
    node.client().put(key, b"program")
    for name in ("step", "jit_step"):
        assert "a function with entries: 1" in node.cli("why", name).text

    node.client().remove(key)

    assert "last entry was removed" in node.cli("why", "step").text


def test_misses_outlive_the_leader_and_a_lone_node_still_answers(cluster, trio, as_job):
    as_job(trio[1], "job").get("absent")
    as_job(trio[1], "job").report("no fit")
    misses_of(trio[2], "job", 1)

    trio[0].kill()
    cluster.leader(trio[1:])

    assert misses_of(trio[2], "job", 1)[0].node == trio[1].name
    (inactive,) = call(trio[2], "Activity").inactive_workers
    assert (inactive.job, inactive.node, inactive.problem) == ("job", trio[1].name, "no fit")
    assert [call(node, "Status").inactive_workers for node in trio[1:]] == [1, 0]

    trio[2].kill()
    wait_until(lambda: call(trio[1], "Why", job="job").partial, "the answer is the node's own")
    assert misses_of(trio[1], "job", 1)[0].key == "absent"


def test_a_worker_whose_plugin_does_not_even_load_is_inactive(cluster, node, tmp_path):
    (tmp_path / "jax.py").write_text("")

    cluster.worker(node, f"import sys; sys.path.insert(0, '{tmp_path}'); import jax").finish()

    (inactive,) = call(node, "Activity").inactive_workers
    assert inactive.problem.startswith("the plugin did not load")


def test_reported_misses_outlive_a_restart_but_a_damaged_file_stops_nothing(node):
    miss = report(node, "quick", compile_seconds=0.3, threshold_seconds=1)
    assert miss.explanation == "compiled in 0.3 s, under the threshold of 1 s"

    node.stop()
    assert list(why_key(node.start(), "quick").misses) == [miss]

    node.stop()
    (node.data_dir / "misses.json").write_text("{")
    assert not why_key(node.start(), "quick").known


@pytest.mark.slow
def test_a_flood_of_lookups_reaches_the_leader_and_spares_the_compiles(trio, as_job):
    report(trio[1], "compiled", compile_seconds=60)
    cache = as_job(trio[1], "flood")

    # A node passes on only so many with each ping, and the leader keeps 2,048.
    for first in range(0, 2500, 500):
        keys = [str(number) for number in range(first, first + 500)]
        for key in keys:
            cache.get(key)
        wait_until(lambda last=keys[-1]: why_key(trio[2], last).misses, "the leader has been told")

    assert not why_key(trio[1], "0").known
    assert why_key(trio[2], "compiled").known


@pytest.mark.parametrize(
    "fields", [{"compile_seconds": -1}, {"threshold_seconds": float("nan")}], ids=str
)
def test_a_report_with_an_impossible_time_is_refused(node, fields):
    with pytest.raises(grpc.RpcError, match=next(iter(fields))) as refusal:
        report(node, "key", **fields)

    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
