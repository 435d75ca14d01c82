"""The plugin's essential tests, rerun with the built wheel on other versions of JAX."""

from importlib import metadata

import pytest

from conformance.jax_installs import PYTHONS, python_with_jax
from jax_plugin import (
    test_agree_on,
    test_directory,
    test_like_plain_jax,
    test_limited,
    test_ranks,
    test_sharing,
    test_small_programs,
    test_training,
    test_what_is_stored,
    test_wrong_hits,
)
from jax_plugin.processes import Jax
from jobs import test_loading_ahead, test_runs
from tracing import test_audits, test_guards, test_skipping
from tracing.conftest import runs
from why import test_changes, test_jax_reasons

__all__ = ["runs"]

LIMITED = "0.8.1"

ESSENTIALS = (
    test_training.test_a_script_has_the_same_losses_with_no_cache_cold_warm_and_no_node,
    test_ranks.test_one_rank_compiles_for_all_and_reloads_and_all_hit_next_time,
    test_ranks.test_a_rank_whose_node_is_dead_has_all_compile_side_by_side,
    test_ranks.test_programs_for_each_ranks_own_device_hit_on_that_device,
    test_small_programs.test_another_job_finds_them_in_any_order_and_adds_only_its_own,
    test_like_plain_jax.test_an_executable_can_be_saved_after_a_miss_and_after_a_hit,
    test_like_plain_jax.test_a_compile_under_the_users_threshold_is_explained_but_no_miss_to_count,
    test_directory.test_a_compile_and_a_hit_both_leave_a_file_for_plain_jax,
    test_directory.test_the_path_is_no_part_of_the_key_with_all_of_xlas_caches,
    test_wrong_hits.test_the_order_of_flags_counts_where_it_decides_their_values,
    test_wrong_hits.test_nothing_is_stored_that_was_compiled_under_an_option_which_the_key_lacks,
    test_wrong_hits.test_a_profile_guided_program_is_found_at_a_restart,
    test_sharing.test_compile_all_gives_each_process_a_program_of_its_own_and_all_the_results,
    test_agree_on.test_all_ranks_of_a_job_learn_who_differs_and_in_what,
    test_what_is_stored.test_host_callbacks_work_and_are_cached_exactly_where_jax_caches_them,
    test_jax_reasons.test_a_miss_names_what_sets_it_apart_from_the_nearest_entry,
    test_changes.test_a_constant_an_operation_and_an_argument_are_named,
    test_loading_ahead.test_a_program_that_was_loaded_for_one_device_does_not_run_another_ones,
    test_runs.test_small_programs_count_one_by_one_and_their_pack_is_the_jobs_entry,
    test_audits.test_an_audit_catches_what_is_beyond_the_guards,
    test_guards.test_a_value_that_has_changed_is_traced_again,
    test_guards.test_what_a_skip_would_lose_or_cannot_check_is_always_traced,
    test_skipping.test_results_are_those_of_plain_jax_and_later_calls_take_the_fast_path,
    test_skipping.test_arrays_that_a_function_closes_over_come_with_it_and_are_audited,
    test_skipping.test_lower_compile_all_and_eval_shape_skip_too,
    test_skipping.test_a_job_that_reads_its_lowered_always_has_a_real_one,
    test_skipping.test_the_ranks_of_a_job_skip_together_or_apart,
)
globals().update({test.__name__: test for test in ESSENTIALS})

# `make test` has run them all on the version that this Python gets.
*OLDER, NEWEST = (it for it in PYTHONS if it not in (metadata.version("jax"), LIMITED))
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


def test_an_old_jax_has_limited_use_of_the_cache(cluster, trio):
    old = Jax(cluster, python_with_jax(LIMITED))

    assert f"JAX {LIMITED}" in test_limited.gets_and_puts_and_says_so_once(old, trio)
