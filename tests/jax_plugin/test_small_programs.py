"""Programs under JAX's default threshold, which are kept many to an entry."""

import pytest

from harness import wait_until
from jax_plugin.processes import (
    DEFAULTS,
    PATIENCE,
    THRESHOLD,
    compiles,
    finish_all,
    said_by_plugin,
    warnings_of,
)

CATALOG_BYTES = 256 << 20
TEN = "probe.run_small(10)"


def packs(node):
    return node.keys("small_programs.")


def test_300_programs_take_no_lease_and_a_sliver_of_the_catalog_and_hit_on_another_node(jax, trio):
    program = """
        from tpucache.jax._store import Store
        Store.claim = Store.wait_for = None
        probe.run_small(300)
    """
    cold = jax.run(trio[0], program, **DEFAULTS)
    warm = jax.run(trio[1], program, **DEFAULTS)

    assert len(compiles(cold)) == 300
    assert warm == cold[-1:] == [str(sum(range(1, 301)))]
    keys = trio[2].keys()
    assert keys == packs(trio[2])
    # A kilobyte is more than the catalog charges for an entry beside its notes.
    weight = sum(1024 + len(str(trio[2].client().find(key).notes)) for key in keys)
    assert 1024 * weight < CATALOG_BYTES / 10


def test_another_job_finds_them_in_any_order_and_adds_only_its_own(jax, node):
    jax.run(node, TEN, **DEFAULTS)
    program = "for start in (12, 7, 3): probe.run_small(2, start)"

    assert len(compiles(jax.run(node, program, **DEFAULTS))) == 2
    assert jax.run(node, program, **DEFAULTS) == ["27", "17", "9"]


@pytest.mark.parametrize(
    ("program", "variables"),
    [(TEN, {THRESHOLD: 1}), (f"jax.config.update('{THRESHOLD.lower()}', 1.0); {TEN}", DEFAULTS)],
    ids=["in the environment", "in the program"],
)
def test_a_threshold_that_the_user_sets_holds_even_if_it_is_jaxs(jax, node, program, variables):
    jax.run(node, program, **variables)

    assert node.keys() == []


def test_a_job_that_is_killed_has_kept_them(jax, node):
    worker = jax.start(node, "probe.run_small(1); input()", **DEFAULTS)
    wait_until(lambda: packs(node), "the pack is written", PATIENCE)
    worker.kill()

    assert jax.run(node, "probe.run_small(1)", **DEFAULTS) == ["1"]


def test_replicas_that_start_together_store_each_program_once(jax, trio):
    def of(count):
        # Each has compiled all of its programs before any is written.
        return f"""
            from tpucache.jax import _pack_writer
            _pack_writer._FIRST_PAUSE_SECONDS = 1000
            probe.run_small({count}); input()
        """

    workers = [
        jax.start(at, of(count), **DEFAULTS) for at, count in zip(trio, (4, 10, 7), strict=True)
    ]
    for worker in workers:
        while worker.read_line(PATIENCE).startswith("compiling"):
            pass
    for worker in workers:
        worker.write_line()
    finish_all(workers)

    cache = trio[0].client()
    assert sum(len(cache.find(key).notes["programs"].split()) for key in packs(trio[0])) == 10
    assert jax.run(trio[0], TEN, **DEFAULTS) == ["55"]


@pytest.mark.parametrize("damage", ["the table", "the programs"])
def test_a_pack_that_is_of_no_use_is_made_anew(jax, node, damage):
    jax.run(node, TEN, **DEFAULTS)
    for key in packs(node):
        found = node.client().find(key)
        table, _, programs = found.read().partition(b"\n")
        junk = b"no pack" if damage == "the table" else table + b"\n" + bytes(len(programs))
        node.client().put(key, junk, notes=found.notes, replaces=found.uid)

    assert len(compiles(jax.run(node, TEN, **DEFAULTS))) == 10
    assert jax.run(node, TEN, **DEFAULTS) == ["55"]


def test_the_modes_hold_for_them_too(jax, node):
    jax.run(node, TEN, TPUCACHE_MODE="read-only", **DEFAULTS)
    assert node.keys() == []
    jax.run(node, TEN, **DEFAULTS)
    before = set(node.uids().values())

    assert len(compiles(jax.run(node, TEN, TPUCACHE_MODE="refresh", **DEFAULTS))) == 10

    assert before.isdisjoint(node.uids().values())
    assert jax.run(node, TEN, **DEFAULTS) == ["55"]


def test_they_are_found_in_a_bucket_that_another_cluster_has_filled_since(jax, cluster, tmp_path):
    bucket = ("--object-store", tmp_path.as_uri())
    reader, writer = (cluster.add(*bucket, join=[]) for _ in range(2))
    jax.run(writer, TEN, **DEFAULTS)
    wait_until(lambda: writer.status()["object_store"]["pending"] == 0, "the bucket has them")

    assert jax.run(reader, TEN, **DEFAULTS) == ["55"]


def test_a_miss_says_where_the_program_went(jax, node):
    worker = jax.start(node, "probe.run_small(1)", TPUCACHE_VERBOSE=1, **DEFAULTS)
    worker.finish(PATIENCE)

    assert "and kept in a pack of small programs" in said_by_plugin(worker)[0]


def test_without_a_node_they_cost_one_warning(jax, cluster):
    worker = jax.start(cluster.define(), TEN, **DEFAULTS)

    assert worker.finish(PATIENCE)[-1] == "55"
    assert len(warnings_of(worker)) == 1
