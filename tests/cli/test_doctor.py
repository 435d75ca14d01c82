"""`doctor` on set-ups that are sound, and on each kind that is not."""

import os
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

from faults.disk import Disk
from harness import cli, free_address, wait_until

NO_PYTHON = ("--python", "no-such-python")


def findings(outcome, check):
    """The level of each finding of this check, and its text with its remedy."""
    found = [finding for finding in outcome.json()["findings"] if finding["check"] == check]
    assert all((finding["level"] == "ok") == (finding["fix"] is None) for finding in found)
    return [(finding["level"], f"{finding['text']}; {finding['fix']}") for finding in found]


def diagnose(node, check, *, python=None, **options):
    interpreter = ("--python", python) if python else NO_PYTHON
    (finding,) = findings(node.cli("doctor", "--json", *interpreter, **options), check)
    return finding


def test_a_sound_set_up_passes_every_check_and_is_left_as_it_was(cluster):
    node = cluster.add("--capacity", "10MB")

    lines = node.cli("doctor", env={"PATH": f"{sys.prefix}/bin:/usr/bin"}).text.splitlines()

    checks = ["address", "token", "quorum", "disk", "version", "jax"]
    assert [line.split()[:2] for line in lines] == [["ok", check] for check in checks]
    assert f"active in {sys.prefix}/bin/python" in lines[-1]
    assert (node.keys(), node.status()["misses"]) == ([], 0)


def test_without_a_node_it_fails_and_says_how_to_get_one(cluster):
    home = {"HOME": cluster.directory, "XDG_CACHE_HOME": cluster.directory}

    report = cli("doctor", *NO_PYTHON, env=home, expect=3).text

    assert report.startswith("error") and "fix: set TPUCACHE_ADDR" in report
    assert "not an address" in cli("doctor", *NO_PYTHON, "--addr", "cache", expect=3).text


def test_a_dead_address_is_a_warning_while_another_answers(node):
    nobody = free_address()

    outcome = cli("doctor", "--json", *NO_PYTHON, "--addr", f"{nobody},{node.addr}")

    (dead, complaint), (alive, _) = findings(outcome, "address")
    assert (dead, alive) == ("warning", "ok") and nobody in complaint


def test_strict_fails_on_a_warning_and_only_then(cluster):
    node = cluster.add("--capacity", "10MB")
    doctor = ("doctor", "--json", "--python", sys.executable)
    with_a_warning = (*doctor, "--addr", f"{free_address()},{node.addr}")

    assert node.cli(*doctor, "--strict").json()["ok"]
    assert node.cli(*with_a_warning).json()["ok"]
    assert not node.cli(*with_a_warning, "--strict", expect=3).json()["ok"]


def test_a_frozen_node_is_found_out(node):
    node.freeze()

    assert diagnose(node, "address", expect=3)[0] == "error"


def test_each_kind_of_token_is_told_apart(cluster):
    credentials = cluster.credentials()
    node = cluster.add(credentials=credentials)
    cases = [
        ({}, "ok", "read and write"),
        ({"TPUCACHE_TOKEN": credentials.read_token}, "warning", "only read"),
        ({"TPUCACHE_TOKEN": "s3cret"}, "error", "does not know the token"),
        ({"TPUCACHE_TOKEN_FILE": ""}, "error", "needs a token"),
        ({"TPUCACHE_TOKEN_FILE": "/no/such/file"}, "error", "/no/such/file"),
    ]
    for env, level, words in cases:
        found, text = diagnose(node, "token", env=env, expect=3 if level == "error" else 0)
        assert found == level and words in text and "s3cret" not in text

    plain = {"TPUCACHE_ADDR": node.tcp_addr, "TPUCACHE_CA_FILE": ""}
    assert "TPUCACHE_CA_FILE" in diagnose(node, "address", env=plain, expect=3)[1]


def test_a_voter_that_is_down_is_a_warning_and_a_lost_quorum_an_error(trio):
    leader, second, third = trio

    third.kill()
    wait_until(lambda: third.name not in leader.members(), "the leader misses the voter")
    level, text = diagnose(leader, "quorum")
    assert level == "warning" and f"2 of 3 voters up; down: {third.name}" in text

    leader.kill()
    wait_until(lambda: not second.status()["leader"], "the last voter misses its leader")
    level, text = diagnose(second, "quorum", expect=3)
    assert level == "error" and "tpucache recover" in text


def test_a_node_that_has_not_joined_is_an_error(cluster):
    node = cluster.add(join=[cluster.define()])

    assert "--join" in diagnose(node, "quorum", expect=3)[1]


def test_a_disk_smaller_than_the_capacity_is_a_warning_and_a_full_one_an_error(cluster):
    node = cluster.define()
    disk = Disk(cluster, node)
    node.start()

    level, text = diagnose(node, "disk")
    assert level == "warning" and "lower --capacity" in text

    disk.fill()
    level, text = diagnose(node, "disk", expect=3)
    assert level == "error" and "full" in text


def test_a_worker_that_runs_without_the_cache_is_a_warning(node):
    node.client().report("its JAX is too new")

    level, text = diagnose(node, "workers")

    assert level == "warning" and "its JAX is too new" in text


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"TPUCACHE_ADDR": ""}, "TPUCACHE_ADDR is not set"),
        ({"TPUCACHE_DISABLE": 1}, "unset TPUCACHE_DISABLE"),
    ],
)
def test_a_variable_that_keeps_the_hook_off_is_named(node, env, words):
    outcome = node.cli("doctor", "--json", "--addr", node.addr, "--python", sys.executable, env=env)

    ((level, text),) = findings(outcome, "jax hook")
    assert level == "warning" and words in text


def test_what_is_wrong_with_a_python_is_named_at_each_step_of_mending_it(node, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    package, jax = (Path(find_spec(name).origin).parents[1] for name in ("tpucache", "jax"))
    (tmp_path / "tpucache.py").write_text("__version__ = '0.0.1'")

    def complaints(*path):
        env = {"PYTHONPATH": os.pathsep.join(map(str, path))}
        return node.cli("doctor", "--python", tmp_path / "venv/bin/python", env=env).text

    assert "no-such-python" in diagnose(node, "jax hook")[1]
    assert "-m pip install" in complaints()
    assert "the Python package has 0.0.1" in complaints(tmp_path)
    assert "install JAX" in complaints(package)
    assert "did not load tpucache_hook.pth" in complaints(package, jax)


def test_a_jax_that_the_plugin_does_not_fit_is_named(node, tmp_path):
    unfit = "from jax._src import compiler; del compiler._cache_read"
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -c "{unfit}\n$2"')
    python.chmod(0o755)

    level, text = diagnose(node, "jax hook", python=python)

    assert level == "warning" and "does not fit" in text and "_cache_read" in text
