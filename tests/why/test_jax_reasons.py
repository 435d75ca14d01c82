"""Each kind of reason for a miss, with real JAX, in the plugin's line and from the nodes."""

import re

from harness import wait_until
from jax_plugin.processes import COMPILED, HIT, PATIENCE, THRESHOLD, said_by_plugin
from why.asking import call, lookups, misses_of, why_key

TWO_DEVICES = "--xla_force_host_platform_device_count=2"
STEP = """
    import numpy as np
    def compile_step(rows=8, constant=1, sharding=None, options=None):
        def step(weights, batch): return (batch @ weights).sum() + constant
        batch = jax.ShapeDtypeStruct((rows, 128), np.float32, sharding=sharding)
        jax.jit(step).lower(np.ones((128, 4), np.float32), batch).compile(options)
"""


def reasons(jax, node, program, job, **variables):
    """What a job's lines give as its reasons to compile, which the node must give too."""
    worker = jax.start(node, program, TPUCACHE_JOB=job, TPUCACHE_VERBOSE=1, **variables)
    worker.finish(PATIENCE)
    lines = (re.fullmatch(r"\S+: compiled, \S+ s \((.*)\)", it) for it in said_by_plugin(worker))
    logged = [line[1] for line in lines if line]
    assert [miss.explanation for miss in misses_of(node, job, len(logged))] == logged
    return logged


def test_a_miss_names_what_sets_it_apart_from_the_nearest_entry(jax, node):
    def of_steps(job, *calls, flags=TWO_DEVICES):
        program = STEP + "".join(f"    compile_step({arguments})\n" for arguments in calls)
        return reasons(jax, node, program, job, XLA_FLAGS=flags)

    rows = "jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()), ('d',)), jax.P('d'))"
    fast_math = "options={'xla_cpu_enable_fast_math': True}"
    first, shape, code, option, sharding = of_steps(
        "one", "", "rows=16", "constant=2", fast_math, f"rows=32, sharding={rows}"
    )
    assert first == "never stored, nor any other program of this function"
    assert shape == "argument batch was f32[8,128], is now f32[16,128]"
    assert code.startswith("a constant was 1.0, is now 2.0")
    assert option == "compile options differ: xla_cpu_enable_fast_math was not set, is now true"
    assert "is now f32[32,128] sharded [{d:2}, {}]" in sharding

    # The second shape is compared with its own entry, not with the one that came just before.
    flag = "--xla_cpu_enable_fast_min_max"
    expected = f'XLA flags differ: {flag} was not set, is now true; compared with job "one"'
    assert of_steps("two", "", flags=f"{TWO_DEVICES} {flag}=true") == [expected]
    assert of_steps("2b", "rows=16", flags=f"{TWO_DEVICES} {flag}=true") == [expected]

    assert of_steps("three", "rows=16", flags="") == [
        'the topology differs: devices was 2, is now 1; compared with job "one"'
    ]
    (miss,) = misses_of(node, "three", 1)
    assert (miss.function, miss.node) == ("jit_step", node.name)
    assert miss.nearest_key == misses_of(node, "one", 5)[1].key
    assert [(it.kind, it.subject, it.was, it.now) for it in miss.reasons] == [
        ("topology", "devices", "2", "1")
    ]


def test_a_program_that_is_not_stored_says_why_not(jax, node):
    program = """
        import os
        jax.jit(lambda x: x + 1)(probe.X)
        probe.run(0)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_persistent_cache_min_entry_size_bytes", 10**9)
        probe.run(1)
        os.environ["TPUCACHE_MODE"] = "read-only"
        probe.run(2)
    """
    trivial, quick, small, read_only = reasons(jax, node, program, "job", **{THRESHOLD: 1000})

    for reason in (trivial, quick):
        assert re.fullmatch(r"compiled in [\d.]+ s, under the threshold of 1000 s", reason)
    assert re.search(r"; not stored: \d+ bytes, under the threshold of 1000000000$", small)
    assert read_only.endswith("; not stored: TPUCACHE_MODE=read-only")
    assert lookups(node) == (0, 2)


def test_an_entry_that_is_gone_says_how_it_went(jax, cluster):
    node = cluster.add("--capacity", "1MiB")
    program = "probe.run(0); probe.run(1)"
    jax.run(node, program)
    removed, evicted = node.keys()
    node.client().remove(removed)
    node.client().put("filler", bytes(2**20))
    wait_until(lambda: evicted not in node.uids(), "the catalog lets go of the entry")

    first, second = reasons(jax, node, program, "again")

    assert re.fullmatch(r"removed (a second|\d+ seconds|a minute) ago", first)
    assert re.match(r"evicted (a second|\d+ seconds|a minute) ago", second)


def test_a_quiet_job_is_explained_on_any_node_after_it_and_its_node_are_gone(jax, trio):
    program = "for n in range(1, 41): jax.jit(lambda x: x + n)(probe.X)"
    worker = jax.start(trio[1], program, TPUCACHE_JOB="tüning <b>", **{THRESHOLD: 1000})
    worker.finish(PATIENCE)
    assert said_by_plugin(worker) == []
    misses_of(trio[0], "tüning <b>", 40)

    trio[1].kill()

    assert all(miss.trivial for miss in misses_of(trio[2], "tüning <b>", 40))
    assert "under the threshold" in trio[2].cli("why", "--job", "tüning <b>").text


def test_a_compile_is_explained_while_it_lasts_and_counted_once(jax, node, tmp_path):
    # With a directory, JAX 0.10 has two keys to look under.
    holder = jax.start_compiling(node, TPUCACHE_JOB="slow", JAX_COMPILATION_CACHE_DIR=tmp_path)

    (miss,) = misses_of(node, "slow", 1)
    assert miss.explanation.startswith("never stored")
    assert not miss.HasField("compile_seconds")

    holder.write_line()
    assert holder.finish() == HIT
    wait_until(lambda: misses_of(node, "slow", 1)[0].compile_seconds, "the compile is reported")
    assert lookups(node) == (0, 1)
    assert miss.explanation in node.cli("why", miss.key).text


def test_notes_are_short_and_hold_no_secret(jax, node):
    program = """
        import numpy as np
        def step(weights, batch): return sum(weights) + batch.sum()
        for rows in (8, 16):
            jax.jit(step).lower([probe.X] * 700, np.ones((rows, 3), np.int32)).compile()
    """
    words = "--auth_token=hunter2 --password hunter2 --store=s3://me:hunter2@host/x --plain=seen"
    words += " --api_key_prod=hunter2 --private_key_pem=hunter2"

    _, changed = reasons(jax, node, program, "job", LIBTPU_INIT_ARGS=words)

    assert changed == "argument batch was i32[8,3], is now i32[16,3]"
    notes = node.client().find(node.keys()[0]).notes
    assert "--plain=seen" in notes["key.xla_flags"]
    assert "hunter2" not in str(notes)
    assert len(str(notes)) < 1500


def test_a_job_whose_caching_is_off_is_told_the_setting(jax, node):
    assert jax.run(node, TPUCACHE_JOB="off", JAX_ENABLE_COMPILATION_CACHE=0) == COMPILED

    (worker,) = wait_until(lambda: call(node, "Why", job="off").inactive_workers, "it is known")
    assert worker.problem == "jax_enable_compilation_cache is off"
    assert call(node, "Status").inactive_workers == 0  # It is no cause for an alert.


def test_a_program_that_the_node_refuses_says_so(jax, cluster):
    node = cluster.add("--capacity", "1000")

    (reason,) = reasons(jax, node, "probe.run()", "job")

    assert re.search("; not stored: .*capacity", reason)


def test_an_entry_without_parts_is_not_taken_for_a_difference(jax, node):
    node.client().put(f"jit_f0-{'0' * 64}", b"imported")

    (reason,) = reasons(jax, node, "probe.run()", "job")

    assert "do not note the parts of their keys" in reason
    assert why_key(node, "f0").misses[0].explanation == reason


def test_a_trivial_program_that_another_node_holds_still_hits(jax, trio):
    program = "probe.say(jax.jit(lambda x: x + 1)(probe.X)[0, 0].dtype)"
    assert "compiling jit__lambda" in jax.run(trio[0], program)
    assert trio[2].keys()

    assert jax.run(trio[2], program, **{THRESHOLD: 1000}) == ["float32"]


def test_reports_to_a_frozen_node_do_not_keep_a_job_from_ending(jax, node):
    program = f"""
        import os, signal
        jax.jit(lambda x: x + 1)(probe.X)
        os.kill({node.process.popen.pid}, signal.SIGSTOP)
        probe.say("done")
    """
    worker = jax.start(node, program, **{THRESHOLD: 1000})
    assert [worker.read_line(PATIENCE) for _ in range(2)] == ["compiling jit__lambda", "done"]

    assert worker.finish(timeout=30) == []
    assert said_by_plugin(worker) == []
