"""What real JAX processes leave on record, and what the commands make of it."""

import json
import re
import subprocess
import sys

import grpc
import pytest

from harness import environment, wait_until
from jax_plugin.processes import DEFAULTS, PATIENCE
from jobs.records import names, report, runs

PHASES = {"tracing", "lowering", "fetching", "loading", "waiting", "compiling"}
# Each compile takes a second longer.
SLOW = """
    import time
    from jax._src import compiler
    stock = compiler.backend_compile_and_load
    compiler.backend_compile_and_load = lambda *all: time.sleep(1) or stock(*all)
"""


def test_a_run_has_its_programs_in_order_whoever_wrote_them_and_its_time_by_phase(jax, trio):
    jax.run(trio[1], "probe.run(1)", TPUCACHE_JOB="other")
    program = f"""{SLOW}
    import json, tpucache.jax
    probe.run(2); probe.run(1); probe.run(0)
    probe.say(json.dumps(tpucache.jax.stats()))
    """
    own = [json.loads(jax.run(node, program, TPUCACHE_JOB="job")[-1]) for node in trio[1:]]

    warm, cold = runs(trio[0], "job")

    assert [(run["hits"], run["compiles"]) for run in (cold, warm)] == [(1, 2), (3, 0)]
    assert [it["key"][:6] for it in warm["programs"]] == ["jit_f2", "jit_f1", "jit_f0"]
    assert cold["seconds"].keys() == PHASES
    assert cold["seconds"]["compiling"] > 2
    assert {phase for phase in PHASES if not warm["seconds"][phase]} == {"waiting", "compiling"}
    for stats, run in zip(own, (cold, warm), strict=True):
        assert (stats["job"], stats["hits"]) == ("job", run["hits"])
        assert stats["saved_seconds"] == pytest.approx(run["saved_seconds"])
        assert stats["seconds"]["loading"] == pytest.approx(run["seconds"]["loading"], abs=1e-3)
    text = trio[0].cli("job", "job").text
    assert re.search(r"programs +3 hits, 0 compiles +1 hit, 2 compiles", text)
    assert "every program hit" in trio[0].cli("why", "--job", "job").text
    assert trio[0].cli("why", "--job", "job", "--json").json()["misses"] == []


def test_time_saved_counts_once_for_all_ranks_and_not_for_a_read_without_a_job(jax, trio, tmp_path):
    program = f"""{SLOW}
    probe.join_job()
    probe.lower(0, probe.across(jax.devices())).compile()
    """
    for _ in range(2):
        jax.run_job(trio[:2], program, TPUCACHE_JOB="job")
    trio[2].cli("export", tmp_path)
    (key,) = trio[2].keys("jit_f0")
    compile_seconds = float(trio[2].client().find(key).notes["compile_seconds"])

    warm, cold = runs(trio[2], "job")

    assert (cold["ranks"], cold["compiles"], warm["compiles"]) == (2, 1, 0)
    assert max(cold["seconds"]["waiting"], cold["seconds"]["compiling"]) > 0.5
    assert warm["saved_seconds"] < compile_seconds
    both = cold["saved_seconds"] + warm["saved_seconds"]
    assert trio[2].status()["totals"]["saved_seconds"] == pytest.approx(both, abs=0.01)


def test_small_programs_count_one_by_one_and_their_pack_is_the_jobs_entry(jax, node):
    for _ in range(2):
        jax.run(node, "probe.run_small(5)", TPUCACHE_JOB="job", **DEFAULTS)

    warm, cold = runs(node, "job")

    assert (cold["compiles"], warm["hits"], warm["compiles"]) == (5, 5, 0)
    for run in (cold, warm):
        assert sorted(it["key"] for it in run["programs"]) == node.keys("small_programs")


def test_a_process_that_is_killed_is_on_record(jax, node):
    worker = jax.start(node, "probe.run(); input()", TPUCACHE_JOB="job")
    wait_until(lambda: names(node) == ["job"], "it has reported", PATIENCE)

    worker.kill()

    assert runs(node, "job")[0]["compiles"] == 1


@pytest.mark.parametrize(
    ("command", "variables", "name"),
    [
        ("train.py", {}, "train.py"),
        ("-m lab.train", {}, "lab.train"),
        ("-m lab", {}, "lab"),
        ("train.py", {"SLURM_JOB_NAME": "nightly"}, "nightly"),
        ("train.py", {"SLURM_JOB_NAME": "bash"}, "train.py"),
        ("default_worker.py", {"RAY_JOB_ID": "02000000"}, "ray-02000000"),
        ("default_worker.py", {"RAY_JOB_ID": "02000000", "TPUCACHE_JOB": "mine"}, "mine"),
    ],
)
def test_a_job_is_named_after_its_launcher_script_or_module(cluster, command, variables, name):
    code = "import tpucache._job; print(tpucache._job.name())"
    folder = cluster.directory
    (folder / "lab").mkdir()
    for file in (
        "train.py",
        "default_worker.py",
        "lab/__init__.py",
        "lab/train.py",
        "lab/__main__.py",
    ):
        (folder / file).write_text(code)

    words = [sys.executable, *command.split()]
    said = subprocess.check_output(words, cwd=folder, env=environment(variables), text=True)

    assert set(said.split()) == {name}


def test_an_unchanged_script_is_a_job_on_its_entries_and_for_why(jax, node, tmp_path):
    (script := tmp_path / "train.py").write_text("import probe; probe.run()")

    jax.start_bare(node, script).finish(PATIENCE)

    assert names(node) == ["train.py"]
    assert node.cli("ls", "--json").json()[0]["notes"]["job"] == "train.py"
    assert "never stored" in node.cli("why", "--job", "train").text


def test_records_and_totals_outlive_a_preempted_host_the_leader_and_a_restart_of_all(cluster, trio):
    leader, host, other = trio
    host.client().put("step", b"program")
    assert host.client().get("step") and not host.client().get("missing")
    report(host, "job", ["step"], saved=60)
    wait_until(lambda: other.status()["totals"]["misses"], "the miss is counted")
    report(other, "job", ["step"], saved=60)

    cluster.replace(host)
    cluster.settle()
    leader.kill()
    cluster.leader()
    for node in trio:
        node.restart(wait=False)
    for node in trio:
        node.wait_ready()
    cluster.leader()

    assert len(runs(host, "job")) == 2
    assert host.status()["totals"] == {"hits": 1, "misses": 1, "saved_seconds": 120}


def test_jobs_sums_the_runs_since_a_time(node):
    report(node, "old", ["step"], saved=100, age_ms=8 * 86_400_000)
    report(node, "both", ["step"], saved=10, age_ms=8 * 86_400_000)
    report(node, "both", ["step"], saved=1)

    def saved(*flags):
        return {it["name"]: it["saved_seconds"] for it in node.cli("jobs", "--json", *flags).json()}

    assert saved() == {"both": 11, "old": 100}
    assert saved("--since", "7d") == {"both": 1}
    assert re.search(r"both +2 +11\.0 s", node.cli("jobs").text)


def test_ls_pin_unpin_export_and_rm_act_on_a_jobs_entries(jax, node, tmp_path):
    jax.run(node, "probe.run(0); probe.run(2)", TPUCACHE_JOB="other")
    jax.run(node, "probe.run(1); probe.run(0)", TPUCACHE_JOB="job")

    def functions(*flags, only=lambda entry: True):
        return [it["function"] for it in node.cli("ls", "--json", *flags).json() if only(it)]

    assert functions("--job", "job") == ["jit_f1", "jit_f0"]
    assert node.cli("pin", "--job", "job").text == "pinned 2 entries\n"
    assert functions(only=lambda entry: entry["pinned"]) == ["jit_f0", "jit_f1"]
    node.cli("unpin", "--job", "job")
    assert functions(only=lambda entry: entry["pinned"]) == []
    node.cli("export", tmp_path, "--job", "job")
    assert sorted(file.name[:6] for file in tmp_path.glob("*-cache")) == ["jit_f0", "jit_f1"]
    assert node.cli("rm", "--job", "job", "--json").json() == {"removed": 2}
    assert functions() == ["jit_f2"]


def test_an_unknown_job_is_not_found_and_a_senseless_report_is_refused(node, tmp_path):
    node.client().put("kept", b"program")
    commands = [["ls"], ["pin"], ["unpin"], ["rm"], ["prefetch"], ["export", tmp_path]]

    for words in [["job"], *([*command, "--job"] for command in commands)]:
        assert 'job "none"' in node.cli(*words, "none", expect=1).stderr
    for saved in (float("nan"), -1, 1e300):
        with pytest.raises(grpc.RpcError, match="saved_seconds"):
            report(node, "job", [], saved=saved)
    assert (node.keys(), names(node)) == (["kept"], [])
