"""Whether a job will start warm: `TPUCACHE_MODE=require`, and `tpucache check`."""

from jax_plugin.processes import COMPILED, DEFAULTS, HIT

REQUIRE = {"TPUCACHE_MODE": "require"}
GUARDED = """
    import tpucache.jax
    for number in range(3):
        try:
            probe.run(number)
        except tpucache.jax.NotCached as error:
            probe.say("refused", str(error).split()[0])
"""


def test_a_program_that_would_be_compiled_raises_unless_it_is_exempt(jax, node):
    assert jax.run(node) == COMPILED

    lines = jax.run(node, GUARDED, **REQUIRE, TPUCACHE_MAY_COMPILE="init, f2")

    assert lines == [*HIT, "refused jit_f1", "compiling jit_f2", "10"]


def test_the_error_gives_the_reason_that_why_gives(jax, node):
    jax.run(node)

    worker = jax.start(node, "probe.lower(0, probe.np.ones((3, 3), 'f4')).compile()", **REQUIRE)

    assert worker.wait(120) != 0 and "f32[3,3]" in worker.log().splitlines()[-1]


def test_the_gate_stays_shut_with_no_cache_to_ask(jax, node):
    node.kill()

    for cache in (node, None):
        assert jax.run(cache, GUARDED, **REQUIRE) == [f"refused jit_f{it}" for it in range(3)]


def test_small_programs_pass_once_they_are_kept(jax, node):
    job = ("probe.run_small(3)",)
    assert jax.start(node, *job, **DEFAULTS, **REQUIRE).wait(120) != 0
    jax.run(node, *job, **DEFAULTS, TPUCACHE_JOB="small")

    assert jax.run(node, *job, **DEFAULTS, **REQUIRE) == ["6"]
    node.cli("check", "--job", "small")


def test_check_names_the_programs_that_cannot_be_had(jax, node):
    jax.run(node, "probe.run(0); probe.run(1)", TPUCACHE_JOB="train")
    node.cli("check", "--job", "train")
    kept, removed = node.keys()

    node.cli("rm", removed)

    said = node.cli("check", "--job", "train", expect=1).text
    assert removed in said and kept not in said
    node.cli("check", "--job", "mistyped", expect=1)


def test_check_looks_for_the_bytes_and_not_only_for_the_key(jax, node):
    jax.run(node, TPUCACHE_JOB="train")

    node.stop()
    for file in node.blob_files():
        file.unlink()

    node.start().cli("check", "--job", "train", expect=1)
