"""Training in other people's frameworks skips its traces, and not when they have changed."""

import dataclasses

import pytest

from conformance import frameworks
from jax_plugin.processes import Jax
from tracing.runs import VERSION, Runs

# A first run installs its framework.
pytestmark = pytest.mark.timeout(1800)

SLOW = (frameworks.nnx, frameworks.maxtext)
# Each shows VALUE, which reaches its trace in another way.
WAYS_OF_FLAX = {
    "a monkeypatched method": """
        import flax.linen as nn
        if VALUE == 3:
            nn.Dense.__call__ = lambda self, x: 1.5 * x
        params = {"params": {"kernel": np.ones((1, 1), "f4")}}
        layer = nn.Dense(1, use_bias=False)
        show(jax.jit(lambda p, x: scaled(layer.apply(p, x[None])[0], 2))(params, X))""",
    "axis rules": """
        import flax.linen as nn
        f = jax.jit(lambda x: scaled(x, int(nn.logical_to_mesh_axes(["rate"])[0])))
        with nn.logical_axis_rules([("rate", str(VALUE))]):
            show(f(X))""",
    "a flag": """
        from absl import flags
        RATE = flags.DEFINE_integer("rate", 0, "")
        flags.FLAGS(["job", f"--rate={VALUE}"])
        show(jax.jit(lambda x: scaled(x, RATE.value + flags.FLAGS.rate) / 2)(X))""",
    "a schedule": """
        import optax
        schedule = optax.warmup_cosine_decay_schedule(VALUE, 9, 10, 1000)
        show(jax.jit(lambda x: scaled(x, schedule(0)))(X))""",
    "an attribute of a module that gains a variable": """
        from flax import nnx
        import tpucache.jax
        class Model(nnx.Module):
            def __init__(self):
                self.rate = VALUE
        def grow(model, x):
            model.result = nnx.Variable(scaled(x, model.rate))
        del os.environ["TPUCACHE_CODE_VERSION"]
        tpucache.jax.remember(nnx.jit(grow), version="one")(model := Model(), X)
        show(model.result[...])""",
}


@pytest.mark.parametrize(
    "framework", [frameworks.equinox, *(pytest.param(it, marks=pytest.mark.slow) for it in SLOW)]
)
def test_a_job_with_a_code_version_does_not_trace_its_step_the_third_time(cluster, framework):
    job, nodes = framework(), cluster.start(3)
    if framework is frameworks.maxtext:  # Its config holds the folder, which a restart keeps.
        arguments = job.arguments(cluster.directory / "out", 3)
        job = dataclasses.replace(job, arguments=lambda *_: arguments)

    first, _, third = (job.run(cluster, it, 3, VERSION | {"TPUCACHE_JOB": "job"}) for it in nodes)

    assert len(first.losses) == 3 and third.losses == first.losses
    traces = nodes[0].cli("job", "job", "--json").json()["runs"][0]["traces"]
    assert {it["fate"] for it in traces if it["function"] == "train_step"} == {"skipped"}, traces


@pytest.mark.slow
def test_what_has_changed_in_flax_optax_or_absl_is_traced_again(cluster, node):
    jax = Jax(cluster, frameworks.nnx().python)
    runs = Runs(jax, node, "flax.nnx", "optax", PYTHONPATH=frameworks.PACKAGE)
    for way, source in WAYS_OF_FLAX.items():
        script = runs.script(source)

        assert script.remembered(2) == ["2"], way
        assert script(3) == ["traced", "3"], way


def test_remember_takes_one_function_of_equinox_and_not_its_namesake(cluster, node):
    jax = Jax(cluster, frameworks.equinox().python)
    script = Runs(jax, node, "equinox", PYTHONPATH=frameworks.PACKAGE).script("""
        import equinox as eqx, tpucache.jax
        show(tpucache.jax.remember(eqx.filter_jit(lambda x: scaled(x, VALUE)), version="one")(X))
        eqx.filter_jit(lambda x: print("another") or x)(X)""")

    assert script.remembered(2, TPUCACHE_CODE_VERSION="") == ["2", "another"]
    assert script(3, TPUCACHE_CODE_VERSION="") == ["traced", "3", "another"]
