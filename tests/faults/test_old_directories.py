"""A data directory that an earlier build wrote opens whole."""

import json
import tarfile

import pytest

from faults.fixtures.make import FIXTURES, HALF_REGISTERED, describe
from harness import DAY, wait_until


@pytest.mark.parametrize("name", ["format-1"])
def test_a_kept_data_directory_opens_whole_takes_changes_and_seeds_a_peer(cluster, name):
    recorded = json.loads((FIXTURES / f"{name}.json").read_text())
    # The entries are as old as the fixture.
    node = cluster.define("--time-to-live", "0")
    with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
        archive.extractall(node.data_dir, filter="data")

    node.start()

    assert describe(node) == recorded
    assert describe(cluster.start(1)[0])["entries"] == recorded["entries"]
    cache = node.client()
    assert cache.fingerprints.register_value(HALF_REGISTERED, b"the other half")
    node.restart()
    assert cache.fingerprints.lookup(HALF_REGISTERED) == b"the other half"
    assert describe(node)["entries"] == recorded["entries"]


def test_a_released_directory_keeps_its_format_until_the_upgrade_is_committed(cluster):
    node = cluster.define()
    with tarfile.open(FIXTURES / "format-1.tar.xz") as archive:
        archive.extractall(node.data_dir, filter="data")
    format_file = node.data_dir / "format"

    node.start()
    wait_until(lambda: node.status()["commits_upgrade_in_ms"], "the trial has begun")
    node.restart()

    assert 6 * DAY < node.status()["commits_upgrade_in_ms"] / 1000 <= 7 * DAY
    assert "tpucache commit-upgrade" in node.cli("status").text
    assert (node.status()["protocol"], format_file.read_text()) == (2, "tpucache 1\n")

    node.cli("commit-upgrade")

    assert (node.status()["protocol"], node.status()["commits_upgrade_in_ms"]) == (3, None)
    wait_until(lambda: format_file.read_text() == "tpucache 2\n", "the format is raised")
    assert node.restart().status()["protocol"] == 3
