"""A data directory that an earlier build wrote opens whole."""

import json
import tarfile

import pytest

from faults.fixtures.make import FIXTURES, HALF_REGISTERED, describe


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
