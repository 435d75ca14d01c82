"""The plugin's essential tests, rerun with the built wheel on other versions of JAX."""

from importlib import metadata

import pytest

from conformance.jax_installs import PYTHONS, python_with_jax
from jax_plugin import (
    test_agree_on,
    test_directory,
    test_sharing,
    test_training,
    test_what_is_stored,
)
from jax_plugin.processes import Jax
from why import test_jax_reasons

ESSENTIALS = (
    test_training.test_a_script_has_the_same_losses_with_no_cache_cold_warm_and_no_node,
    test_training.test_a_job_of_four_compiles_its_step_once_over_a_cold_and_a_warm_run,
    test_training.test_ranks_all_run_loaded_executables_when_one_hits_and_one_has_no_node,
    test_directory.test_a_hit_in_the_directory_is_copied_in,
    test_directory.test_a_compile_and_a_hit_both_leave_a_file_for_plain_jax,
    test_sharing.test_compile_all_gives_each_process_a_program_of_its_own_and_all_the_results,
    test_agree_on.test_all_ranks_of_a_job_learn_who_differs_and_in_what,
    test_what_is_stored.test_host_callbacks_work_and_are_cached_exactly_where_jax_caches_them,
    test_jax_reasons.test_a_miss_names_what_sets_it_apart_from_the_nearest_entry,
)
globals().update({test.__name__: test for test in ESSENTIALS})

# `make test` has run them all on the version that this Python gets.
*OLDER, NEWEST = (version for version in PYTHONS if version != metadata.version("jax"))
OTHER_VERSIONS = [*(pytest.param(version, marks=pytest.mark.slow) for version in OLDER), NEWEST]


@pytest.fixture(scope="module", params=OTHER_VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def jax(cluster, version):
    return Jax(cluster, python_with_jax(version))


def test_the_processes_have_that_jax_and_the_wheels_plugin(jax, node, version):
    program = "import sys; probe.say(jax.__version__); probe.say(sys.modules['tpucache'].__file__)"

    found, package = jax.run(node, program)

    assert found == version
    assert package.startswith(str(jax.python.parents[1]))
