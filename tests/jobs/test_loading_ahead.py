"""A thread loads the last run's programs, and the job gets one only if it is the right one."""

import pytest

from jax_plugin.processes import DEFAULTS, compiles
from why.asking import lookups

JOB = {"TPUCACHE_JOB": "job", "TPUCACHE_LOAD_AHEAD": 1}
# Starts the back end, waits until so many programs are loaded, and then tells of any further load.
AHEAD = """
    jax.devices()
    probe.await_loads({})
    probe.tell_loads()
    {}
"""


@pytest.mark.parametrize("settings", [{}, DEFAULTS], ids=["entries", "a pack"])
def test_the_job_gets_the_programs_that_were_loaded_before_it_asked(jax, node, settings):
    program = "probe.run_small(3)"
    *_, result = jax.run(node, program, **JOB, **settings)

    assert jax.run(node, AHEAD.format(3, program), **JOB, **settings) == [result]


def test_a_wrong_guess_is_neither_handed_over_nor_counted(jax, node):
    jax.run(node, "probe.run(0); probe.run(1)", **JOB)
    removed = node.keys("jit_f1")[0]
    later = f"import tpucache; tpucache.Client().remove({removed!r}); probe.run(1); probe.run(2)"

    output = jax.run(node, AHEAD.format(2, later), **JOB)

    assert output == ["compiling jit_f1", "9", "compiling jit_f2", "10"]
    assert lookups(node)[0] == 0


def test_a_program_that_was_loaded_for_one_device_does_not_run_another_ones(jax, node):
    def run(device, ahead):
        place = f"x = jax.device_put(probe.X, jax.devices()[{device}])"
        program = f"{place}; probe.say(probe.lower(0, x).compile()(x).device.id)"
        return jax.run(node, AHEAD.format(ahead, program), **JOB, JAX_NUM_CPU_DEVICES=2)

    assert compiles(run(1, ahead=0)) == ["jit_f0"]

    assert run(1, ahead=1) == ["1"]
    assert run(0, ahead=1)[-1] == "0"


def test_a_job_that_ends_while_its_programs_are_being_loaded_ends_well(jax, node):
    jax.run(node, "probe.run_small(60)", **JOB)

    assert set(jax.run(node, AHEAD.format(1, "pass"), **JOB)) <= {"loading"}
