"""What a node and the operator tell Prometheus."""

import json
import os

import pytest

from harness import BINARY, MIB, blob_of, cli, wait_until
from jobs.records import report
from monitoring.scrape import check, samples

pytestmark = pytest.mark.system


def scrape(node):
    code, text = node.http("/metrics")
    assert code == 200
    check(text)
    return samples(text)


def test_lookups_are_counted_with_the_time_that_they_saved_and_why_they_missed(node):
    cache, before = node.client(), scrape(node)
    cache.put("kept", b"12345", notes={"compile_seconds": "1.5"})
    cache.put("removed", b"")
    cache.remove("removed")

    assert [cache.get(key) for key in ("kept", "kept", "removed")] == [b"12345", b"12345", None]

    report(node, "job", ["kept"], saved=3)
    wait_until(lambda: scrape(node)["misses_total"], "the miss is explained")
    grown = {name: value - before[name] for name, value in scrape(node).items()}
    expected = {
        "hits_total": 2,
        "saved_seconds_total": 3,
        "misses_total": 1,
        "miss_reasons_total removed": 1,
        "miss_reasons_total never_stored": 0,
        "entries": 1,
        "store_used_bytes": 5,
    }
    assert {name: grown[name] for name in expected} == expected


def test_blobs_are_counted_as_they_arrive_are_evicted_and_are_found_damaged(cluster):
    writer = cluster.add()
    reader = cluster.add("--capacity", 3 * MIB)
    values = {key: os.urandom(2 * MIB) for key in ("first", "second")}

    for key, value in values.items():
        writer.client().put(key, value)
        assert reader.client().get(key) == value
    wait_until(lambda: scrape(reader)["evicted_bytes_total"] >= 2 * MIB, "one is evicted")
    assert scrape(reader)["received_bytes_total"] >= 4 * MIB

    assert scrape(reader)["damaged_blobs_total"] == 0
    blob_of(reader, values["second"]).write_bytes(b"damaged")
    assert reader.client().get("second") == values["second"]
    assert scrape(reader)["damaged_blobs_total"] == 1


def test_a_worker_whose_plugin_does_not_fit_its_jax_is_counted_as_inactive(cluster, node):
    program = f"""
        import jax._src.compilation_cache, tpucache.jax
        del jax._src.compilation_cache._get_cache
        tpucache.jax.install("{node.addr}")
    """
    assert scrape(node)["inactive_workers"] == 0

    cluster.worker(None, program, env={"JAX_PLATFORMS": "cpu"}).finish()

    wait_until(lambda: scrape(node)["inactive_workers"] == 1, "the worker is counted")


def test_metrics_need_no_token_and_no_users_text_makes_a_series(cluster):
    node = cluster.add(name="secret-node", credentials=cluster.credentials())
    cache, before = node.client(), scrape(node)

    node.cli("get", "secret-key", "-o", "-", env={"TPUCACHE_JOB": "secret-job"}, expect=1)
    cache.put("secret-key", b"")
    cache.report("secret problem")

    assert scrape(node).keys() == before.keys()
    assert "secret" not in node.http("/metrics")[1]
    assert node.answers("/healthz")


def test_the_leader_alone_describes_the_cluster(cluster, trio):
    leader, voter, lost = trio
    cluster.spawn("rank", BINARY, "barrier", "b", "--size", 2, env=voter.client_env)
    lost.kill()

    with voter.client().claim("being compiled"):
        wait_until(lambda: scrape(leader)["cluster_longest_rendezvous_seconds"], "a group waits")
        wait_until(lambda: scrape(leader)["cluster_nodes voter down"] == 1, "one is down")
        of_leader, of_voter = scrape(leader), scrape(voter)

    assert of_leader["cluster_nodes voter up"] == 2
    assert of_leader["cluster_compiles"] == of_leader["is_leader"] == 1
    assert of_leader["cluster_longest_compile_seconds"] > 0
    assert (of_voter["is_leader"], of_voter["has_leader"]) == (0, 1)
    assert [name for name in of_voter if name.startswith("cluster_")] == []

    voter.kill()
    wait_until(lambda: scrape(leader)["has_leader"] == 0, "the quorum is seen to be lost")
    assert scrape(leader)["ready"] == 1


def test_a_node_that_has_joined_nothing_has_metrics(cluster):
    node = cluster.add(join=[cluster.define()])

    metrics = scrape(node)

    assert (metrics["epoch"], metrics["has_leader"]) == (0, 0)
    assert metrics[f"build_info {cli('--version').text.split()[1]}"] == 1


def test_the_operators_metrics_pass_promtool_and_its_log_is_json_on_request(operator):
    check(operator.metrics())
    assert samples(operator.metrics())["operator_leader"] == 0

    operator.process.stop()
    lines = [json.loads(line) for line in operator.process.log().splitlines()]
    assert lines
    assert all(line.keys() >= {"timestamp", "level", "message"} for line in lines)
