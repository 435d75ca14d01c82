"""Modes, thresholds, host callbacks, and entries that do not load."""

import tpucache
from jax_plugin.processes import COMPILED, HIT, THRESHOLD, compiles, warnings_of

MIN_BYTES = "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES"


def uids(node):
    return {entry["key"]: entry["uid"] for entry in node.cli("ls", "--json").json()}


def test_read_only_mode_hits_and_stores_nothing_and_so_does_a_misspelt_one(jax, node):
    jax.run(node)
    before = uids(node)

    for mode, warnings in (("read-only", 0), ("readonly", 1)):
        worker = jax.start(node, "probe.run(0); probe.run(1)", TPUCACHE_MODE=mode)
        assert worker.finish() == [*HIT, "compiling jit_f1", "9"]
        assert len(warnings_of(worker)) == warnings
        assert uids(node) == before


def test_refresh_mode_compiles_and_replaces_the_entry(jax, node):
    jax.run(node)
    before = uids(node)

    assert jax.run(node, TPUCACHE_MODE="refresh") == COMPILED

    after = uids(node)
    assert after.keys() == before.keys()
    assert after != before
    assert jax.run(node) == HIT


def test_jaxs_thresholds_decide_what_is_stored_but_not_what_is_read(jax, node):
    assert jax.run(node, **{THRESHOLD: 1000}) == COMPILED
    assert jax.run(node, **{MIN_BYTES: 10**9}) == COMPILED
    assert node.keys() == []

    assert jax.run(node, **{THRESHOLD: 0.001, MIN_BYTES: 100}) == COMPILED
    assert jax.run(node, **{THRESHOLD: 1000, MIN_BYTES: 10**9}) == HIT


def test_an_entry_that_does_not_load_is_replaced(jax, node):
    jax.run(node)
    (key,) = node.keys()
    cache = tpucache.Client(node.addr)
    cache.remove(key)
    junk = cache.put(key, b"no executable").uid

    # Whatever the threshold says, or the entry would trouble every later run.
    worker = jax.start(node, **{THRESHOLD: 1000})

    assert worker.finish() == COMPILED
    (warning,) = warnings_of(worker)
    assert f"entry {junk} does not load" in warning
    assert cache.find(key).uid != junk
    assert jax.run(node) == HIT


def test_a_replacement_spares_an_entry_that_is_newer_than_the_one_that_failed(jax, node):
    jax.run(node)
    (key,) = node.keys()
    cache = tpucache.Client(node.addr)
    good = cache.get(key)
    junk = cache.put(key, b"no executable", replaces=cache.find(key).uid).uid

    slow = jax.start_compiling(node)
    mended = cache.put(key, good, replaces=junk).uid
    slow.write_line()

    assert slow.finish() == HIT
    assert cache.find(key).uid == mended


def test_bytes_that_change_after_the_node_has_checked_them_never_reach_xla(jax, node):
    # Its table makes the executable big enough to be mapped, and XLA would take any values in it.
    program = """
        import numpy as np
        if "jax_embedded_constants_max_bytes" in jax.config.values:
            jax.config.update("jax_embedded_constants_max_bytes", -1)
        table = np.random.default_rng(0).random(2**18, np.float32)
        def look_up(x): return x + table
        probe.say(np.array_equal(jax.jit(look_up)(np.zeros_like(table)), table))
    """
    assert jax.run(node, program) == ["compiling jit_look_up", "True"]
    blob = max(node.blob_files(), key=lambda file: file.stat().st_size)
    assert blob.stat().st_size > 2**20
    blob.chmod(0o600)
    rot = f"""
        from tpucache.jax._store import Store
        def claim_then_rot(store, key, claim=Store.claim):
            found = claim(store, key)
            with open("{blob}", "r+b") as file:
                file.seek(found.size // 2)
                file.write(b"rot")
            return found
        Store.claim = claim_then_rot
        probe.tell_loads()
    """
    assert jax.run(node, rot + program) == ["compiling jit_look_up", "True"]


def test_host_callbacks_work_and_are_cached_exactly_where_jax_caches_them(jax, node, tmp_path):
    program = """
        def calling(x):
            jax.debug.callback(lambda total: probe.say("called", total), x.sum())
        jax.jit(calling)(probe.X)
        jax.effects_barrier()
    """
    jax.run(None, program, JAX_COMPILATION_CACHE_DIR=tmp_path)
    jax_stores_them = any(tmp_path.iterdir())

    cold = jax.run(node, program)
    warm = jax.run(node, program)

    assert cold == ["compiling jit_calling", "called 4.0"]
    assert warm == (["called 4.0"] if jax_stores_them else cold)


def test_a_name_that_is_longer_than_a_key_still_hits(jax, node):
    program = """
        def function(x): return x + 1
        function.__name__ = "long" * 1500
        jax.jit(function)(probe.X)
    """
    assert len(compiles(jax.run(node, program))) == 1
    assert compiles(jax.run(node, program)) == []
