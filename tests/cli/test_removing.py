"""Removing many entries: choosing them, trying it out, and being asked."""

import os
import pty
import subprocess
import time

import pytest

from harness import BINARY, environment, wait_until

VERSIONS = {"old": "0.10.2", "patched": "0.11.2", "new": "0.11.20"}


@pytest.fixture
def filled(node):
    for key, version in VERSIONS.items():
        node.client().put(key, b"x" * 1000, notes={"jax": version})
    node.client().pin("old")
    return node


def on_a_terminal(node, *arguments, typed):
    """The exit status, and what was shown."""
    ours, theirs = pty.openpty()
    os.write(ours, typed)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = environment(node.client_env)
    code = subprocess.run([BINARY, *arguments], env=env, timeout=30, **streams).returncode
    shown = os.read(ours, 4096).decode()
    os.close(ours), os.close(theirs)
    return code, shown


def listed(node, *flags):
    return sorted(entry["key"] for entry in node.cli("ls", "--json", *flags).json())


def test_a_dry_run_lists_and_removes_nothing(filled):
    said = filled.cli("rm", "--prefix", "", "--dry-run").text

    assert all(key in said for key in VERSIONS) and "would remove 3 entries (2.9 KiB" in said
    assert filled.keys() == sorted(VERSIONS)


def test_a_terminal_is_asked_how_many_and_how_much(filled):
    code, shown = on_a_terminal(filled, "rm", "--prefix", "", typed=b"n\n")

    assert code != 0 and "3 entries (2.9 KiB" in shown and "1 of them pinned" in shown
    assert filled.keys() == sorted(VERSIONS)
    assert on_a_terminal(filled, "rm", "--jax", "0.10", typed=b"y\n")[0] == 0
    assert on_a_terminal(filled, "rm", "--prefix", "p", "--yes", typed=b"")[0] == 0
    assert filled.keys() == ["new"]


def test_a_script_is_not_asked(filled):
    assert filled.cli("rm", "--prefix", "", "--json").json() == {"removed": 3}


def test_a_version_is_matched_by_its_parts(filled):
    assert listed(filled, "--jax", "0.11") == ["new", "patched"]
    assert listed(filled, "--jax", "0.11.2") == ["patched"]
    assert listed(filled, "--jax", "0.1") == []


def test_what_has_been_used_or_is_pinned_is_not_unused(filled):
    time.sleep(5)
    filled.client().get("new")

    wait_until(lambda: listed(filled, "--unused-for", "4s") == ["patched"], "the hit is counted")
    filled.cli("rm", "--unused-for", "4s")

    assert filled.keys() == ["new", "old"] and listed(filled, "--unused-for", "1h") == []
