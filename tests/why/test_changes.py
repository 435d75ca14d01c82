"""`why` names what has changed in a real program, and where."""

import re

from jax_plugin.processes import PATIENCE
from why.asking import misses_of

SCRIPT = """\
import sys
import jax, jax.numpy as jnp, numpy as np
jax.config.update("jax_num_cpu_devices", 2)
weights, batch = np.eye(2, dtype="float32"), {{"x": np.ones((2, 2), "float32"), "y": np.ones(2)}}
def run(rate=0.01, activation=jnp.tanh, table=np.zeros(1), weights=weights, batch=batch):
    def step(weights, batch):
        loss = lambda w: activation(batch["x"] @ w).sum() * batch["y"].sum()
        return weights - rate * jax.grad(loss)(weights) + jnp.sum(table)
    jax.jit(step)(weights, batch)
{calls}
"""


def explain(jax, node, script, *changes, **variables):
    """The reason for each change, against the script as it is without any."""
    script.write_text(SCRIPT.format(calls="run()"))
    jax.start_bare(node, script).finish(PATIENCE)
    reasons = []
    for change in changes:
        script.write_text(SCRIPT.format(calls=f"run({change})"))
        jax.start_bare(node, script, **variables).finish(PATIENCE)
        misses = node.cli("why", "--job", script.name, "--json").json()["misses"]
        (miss,) = (miss for miss in misses if miss["function"] == "jit_step")
        reasons.append(miss["explanation"])
        node.client().remove(miss["key"])
    return reasons


def test_a_constant_an_operation_and_an_argument_are_named(jax, node, tmp_path):
    script = tmp_path / "train.py"

    constant, operation, shape, placed = explain(
        jax,
        node,
        script,
        "rate=0.02",
        "activation=jnp.sin",
        'batch=batch | {"x": np.ones((3, 2), "float32")}',
        "weights=jax.device_put(weights, jax.devices()[0])",
    )

    assert constant == f"a constant was 0.01, is now 0.02, at {script}:8"
    assert re.fullmatch(rf"an operation was tanh.*, is now cosine, at {script}:7", operation)
    assert shape == "argument batch['x'] was f32[2,2], is now f32[3,2]"
    assert placed == "argument weights was f32[2,2], is now f32[2,2] placed on a device"


def test_another_device_and_a_large_constant_are_named(jax, node):
    program = """
        import numpy as np
        jax.config.update("jax_num_cpu_devices", 2)
        for device in jax.devices():
            probe.lower(0, jax.device_put(probe.X, device)).compile()
        for seed in (1, 2):
            table = np.random.default_rng(seed).random(100_000, "float32")
            def look_up(index): return jax.numpy.asarray(table)[index]
            jax.jit(look_up)(0)
    """
    jax.run(node, program, TPUCACHE_JOB="job")

    def latest(function):
        return node.cli("why", function, "--json").json()["misses"][0]["explanation"]

    assert latest("f0") == "the program was for device 0, is now for device 1"
    assert latest("look_up").startswith("a large constant has changed")


def test_a_walk_over_a_set_is_blamed_on_the_hash_seed(jax, node):
    program = """
        import numpy as np
        def step(weights): return sum(weights[name] * (1 + len(name)) for name in set(weights))
        jax.jit(step)({"x" * length: np.float32(1) for length in range(1, 9)})
    """
    for seed in (1, 2):
        jax.run(node, program, TPUCACHE_JOB="job", PYTHONHASHSEED=seed)

    (miss,) = misses_of(node, "job", 1)

    assert "the same operations in another order" in miss.explanation
    assert "PYTHONHASHSEED" in miss.explanation


def test_the_change_is_shown_on_any_node_after_the_hosts_are_gone(jax, cluster, tmp_path):
    stable, script = cluster.start(3, "--stable")[0], tmp_path / "train.py"
    for change in ("", "rate=0.02"):
        script.write_text(SCRIPT.format(calls=f"run({change})"))
        jax.start_bare(host := cluster.add(), script).finish(PATIENCE)
        host.stop()
    key = stable.cli("why", "step", "--json").json()["misses"][0]["key"]
    cluster.leader().stop()
    node = cluster.leader()

    text = node.cli("why", key, "--diff").text

    assert "a constant was 0.01, is now 0.02" in text
    removed, added = re.findall(r"^[-+] .*", text, re.M)
    assert re.match(r"- .*constant dense<0.00999", removed)
    assert re.match(r"\+ .*constant dense<2.0+e-02", added)


def test_a_job_that_stores_nothing_is_told_the_change_but_has_no_diff(jax, node, tmp_path):
    (reason,) = explain(jax, node, tmp_path / "serve.py", "rate=0.5", TPUCACHE_MODE="read-only")

    assert reason.startswith("a constant was 0.01, is now 0.5")
    assert "to compare" in node.cli("why", "step", "--diff", expect=1).stderr
