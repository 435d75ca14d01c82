"""When the plugin comes on, when it stays off, and what it does with a JAX that does not fit."""

import pytest

from harness import wait_until
from jax_plugin.processes import COMPILED, HIT, said_by_plugin

OUR_MODULES = "print(*sorted(name for name in sys.modules if 'tpucache' in name))"


@pytest.mark.parametrize(
    "variables", [{}, {"TPUCACHE_ADDR": "unix:///nowhere", "TPUCACHE_DISABLE": 1}], ids=str
)
def test_without_an_address_or_when_disabled_nothing_is_imported(jax, variables):
    assert jax.run(None, f"import sys; probe.run(); {OUR_MODULES}", **variables) == [*COMPILED, ""]


def test_with_an_address_only_the_hook_is_imported_until_jax_is(jax, node):
    program = f"""
        import importlib.util, sys
        importlib.util.find_spec("jax")  # As libraries do to see what is installed.
        {OUR_MODULES}
        import jax.numpy, probe
        probe.run()
    """
    assert jax.start_bare(node, program).finish() == ["_tpucache_hook", *COMPILED]
    assert len(node.keys("jit_f0-")) == 1


def test_the_plugin_may_be_imported_before_jax_and_installed_twice(jax, node):
    program = "import tpucache.jax, probe; probe.say(tpucache.jax.install()); probe.run()"
    worker = jax.start_bare(node, program, TPUCACHE_VERBOSE=1)

    assert worker.finish() == ["True", *COMPILED]
    assert [line.split(":")[0] for line in said_by_plugin(worker)] == ["jit_f0", "total"]
    assert len(node.keys()) == 1


def test_install_turns_it_on_by_hand_unless_it_is_disabled(jax, node):
    program = f"""
        import tpucache
        probe.run(1)
        probe.say(tpucache.jax.install("{node.addr}"))
        probe.run(0)
    """
    assert jax.run(None, program)[2:] == ["True", *COMPILED]
    assert [key.split("-")[0] for key in node.keys("jit")] == ["jit_f0"]
    assert jax.run(None, program, TPUCACHE_DISABLE=1)[2:] == ["False", *COMPILED]


@pytest.mark.parametrize(
    "switch", [{"VLLM_DISABLE_COMPILE_CACHE": 1}, {"JAX_ENABLE_COMPILATION_CACHE": 0}], ids=str
)
def test_a_program_that_turns_caching_off_neither_reads_nor_stores(jax, node, switch):
    assert jax.run(node) == COMPILED

    output = jax.run(node, "probe.run(0); probe.run(1)", **switch)

    assert output == [*COMPILED, "compiling jit_f1", "9"]
    assert len(node.keys()) == 1


def test_a_malformed_address_costs_one_warning(jax):
    worker = jax.start(None, "probe.run(0); probe.run(1)", TPUCACHE_ADDR="no such thing")

    assert worker.finish()[:2] == COMPILED
    (warning,) = said_by_plugin(worker)
    assert "no such thing" in warning


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("del compiler.compilation_cache.decompress_executable", "decompress_executable"),
        ("compiler._cache_read = lambda *parts, novelty=1: (None, None)", "novelty"),
    ],
    ids=["a name is gone", "a signature has changed"],
)
def test_a_jax_that_does_not_fit_is_left_alone_and_reported(jax, node, change, complaint):
    program = f"""
        import tpucache.jax
        from jax._src import compiler
        {change}
        before = dict(vars(compiler))
        probe.say(*(tpucache.jax.install("{node.addr}") for _ in range(2)))
        probe.say(vars(compiler) == before)
        probe.run()
    """
    worker = jax.start(None, program)

    assert worker.finish() == ["False False", "True", *COMPILED]
    (warning,) = said_by_plugin(worker)
    assert complaint in warning
    wait_until(lambda: complaint in node.log(), "the node has logged the complaint")
    assert node.keys() == []


def test_jax_still_counts_its_cache_hits(jax, node):
    program = """
        jax.monitoring.register_event_listener(
            lambda event, **_: event.endswith("/cache_hits") and probe.say("counted")
        )
        probe.run()
    """
    assert jax.run(node, program) == COMPILED
    assert jax.run(node, program) == ["counted", *HIT]
