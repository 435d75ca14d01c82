"""An unchanged training script, alone and as a job of four processes."""

import pytest

from jax_plugin.processes import (
    PATIENCE,
    THRESHOLD,
    WORKLOAD,
    compiles,
    finish_all,
    losses,
    warnings_of,
)

TRAIN = WORKLOAD / "train.py"
STEP = "jit_train_step"


def test_a_script_has_the_same_losses_with_no_cache_cold_warm_and_no_node(jax, trio):
    # Lower than JAX's second, which a fast machine might beat.
    settings = {THRESHOLD: 0.3}
    nowhere = f"unix://{jax.cluster.directory}/nowhere.sock"

    first = jax.start(trio[0], TRAIN, "micro", **settings)
    stranded = jax.start(None, TRAIN, "micro", TPUCACHE_ADDR=nowhere, **settings)
    cold, no_node = finish_all([first, stranded])
    plain, warm = finish_all([jax.start(at, TRAIN, "micro", **settings) for at in (None, trio[1])])

    assert losses(plain) == losses(cold) == losses(warm) == losses(no_node)
    assert losses(plain)[-1] < losses(plain)[0]
    assert [compiles(run).count(STEP) for run in (plain, cold, warm, no_node)] == [1, 1, 0, 1]
    assert warnings_of(first) == []
    assert len(warnings_of(stranded)) == 1


@pytest.mark.alone
@pytest.mark.timeout(4 * PATIENCE)
def test_a_job_of_four_compiles_its_step_once_over_a_cold_and_a_warm_run(jax, trio):
    nodes = [*trio, trio[0]]

    plain = jax.run_job([None] * 4, TRAIN, "micro")
    cold = jax.run_job(nodes, TRAIN, "micro")
    warm = jax.run_job(nodes[::-1], TRAIN, "micro")

    assert [compiles(*run).count(STEP) for run in (plain, cold, warm)] == [4, 1, 0]
    assert [losses(rank) for rank in cold + warm] == [losses(plain[0])] * 8
