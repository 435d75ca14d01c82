"""An audit catches what no guard sees, and revokes the code version."""

from monitoring.test_metrics import scrape
from tracing.runs import Runs

BEYOND_THE_GUARDS = {
    "a logger's level": """
        import logging
        logging.root.setLevel(VALUE)
        show(jax.jit(lambda x: scaled(x, logging.getLogger().level))(X))""",
    "a file's existence": """
        open(str(VALUE), "w").close()
        show(jax.jit(lambda x: scaled(x, 2 + os.path.exists("3")))(X))""",
    "an optional import": """
        import importlib.util
        open(f"extra{VALUE}.py", "w").close()
        show(jax.jit(lambda x: scaled(x, 2 + bool(importlib.util.find_spec("extra3"))))(X))""",
    "all variables": """
        os.environ[f"RATE{VALUE}"] = ""
        show(jax.jit(lambda x: scaled(x, 2 + any(it == "RATE3" for it in os.environ)))(X))""",
    "a module in an attribute": """
        import colorsys, types
        colorsys.rate, held = VALUE, types.SimpleNamespace(module=colorsys)
        show(jax.jit(lambda x: scaled(x, held.module.rate))(X))""",
    "a lowering rule": """
        from jax.extend.core import Primitive
        from jax.interpreters import mlir
        times = Primitive("times")
        times.def_abstract_eval(lambda x: x)
        mlir.register_lowering(times, mlir.lower_fun(lambda x: x * VALUE, multiple_results=False))
        show(jax.jit(lambda x: times.bind(scaled(x, 1)))(X))""",
    "state in C": """
        import csv
        csv.field_size_limit(VALUE)
        show(jax.jit(lambda x: scaled(x, csv.field_size_limit()))(X))""",
}
STALE = BEYOND_THE_GUARDS["state in C"]


def test_an_audit_catches_what_is_beyond_the_guards(runs):
    for way, source in BEYOND_THE_GUARDS.items():
        script = runs.script(source)
        assert script.remembered(2) == ["2"], way

        assert script(3, TPUCACHE_AUDIT=1) == ["traced", "3"], way

        assert [fate for fate, _ in script.traces()] == ["stale"], way


def test_a_mismatch_revokes_all_of_the_version_on_every_node_and_is_told_everywhere(jax, trio):
    here, there = (Runs(jax, node) for node in trio[1:])
    stale, sound, stranger = (
        here.script(STALE),
        *(there.script("show(jax.jit(lambda x: scaled(x, 2))(X))") for _ in range(2)),
    )
    shared = {"TPUCACHE_CODE_VERSION": stale.job}
    stale.remembered(), sound.remembered(**shared), stranger.remembered()

    stale(3, TPUCACHE_AUDIT=1)

    assert "AUDIT FAILED" in here.parent.log()
    assert "stale" in trio[0].cli("why", "--job", stale.job).text
    assert "An audit found a stale program" in trio[0].http("/")[1]
    assert scrape(here.node)["stale_traces_total"] == 1
    assert [sound(**shared) for _ in range(3)] == [["traced", "2"]] * 3
    assert stranger() == ["2"]
    ((fate, advice),) = sound.traces()
    assert fate == "revoked"
    trio[0].cli(*advice.split("`")[1].split()[1:])
    assert sound.remembered(**shared) == ["2"]


def test_with_every_run_audited_nothing_is_skipped_and_job_says_what_would_be_saved(runs):
    script = runs.script("show(jax.jit(lambda x: scaled(x, 2))(X))")

    assert [script(TPUCACHE_AUDIT=share) for share in (1, 1, 1, "5%")] == [["traced", "2"]] * 4

    assert "would have saved" in runs.node.cli("job", script.job).text
    assert "TPUCACHE_AUDIT=5% is not a number" in runs.parent.log()
    assert script() == ["2"]


def test_a_share_of_the_runs_is_audited(runs):
    script = runs.script("show(jax.jit(lambda x: scaled(x, 2))(X))")
    script.remembered()

    outputs = set()
    while len(outputs) < 2:
        outputs.add(tuple(script(TPUCACHE_AUDIT=0.5)))

    assert outputs == {("2",), ("traced", "2")}
