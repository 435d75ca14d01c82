"""When the plugin comes on, and when it stays off."""

import pytest

from jax_plugin.processes import COMPILED, DEFAULTS, DIRECTORY, PATIENCE, compiles, said_by_plugin

OUR_MODULES = "print(*sorted(name for name in sys.modules if 'tpucache' in name))"

WORKERS = """
import multiprocessing, os, sys

def work():
    import probe
    probe.run_small(1)

def start(method, target, *arguments):
    worker = multiprocessing.get_context(method).Process(target=target, args=arguments)
    worker.start()
    worker.join()
    assert worker.exitcode == 0

def start_another(method, token):
    print("jax" in sys.modules, token in str(os.environ), flush=True)
    start(method, work)

if __name__ == "__main__":
    method, addr, token = sys.argv[1:]
    start(method, int)  # From here on a fork server is running.
    import tpucache.jax
    tpucache.jax.install(addr, token)
    start(method, start_another, method, token)
"""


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
    "switch",
    [{"VLLM_DISABLE_COMPILE_CACHE": 1}, {"JAX_ENABLE_COMPILATION_CACHE": 0}, {DIRECTORY: ""}],
    ids=str,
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


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_install_covers_the_workers_that_the_process_starts(jax, cluster, tmp_path, method):
    credentials = cluster.credentials()
    node = cluster.add(credentials=credentials)
    (script := tmp_path / "parent.py").write_text(WORKERS)

    def run():
        arguments = (method, node.addr, credentials.token)
        return jax.start_bare(None, script, *arguments, **DEFAULTS).finish(PATIENCE)

    cold, warm = run(), run()

    assert compiles(cold) == ["jit__lambda"]
    assert warm == ["False False", "1"]
