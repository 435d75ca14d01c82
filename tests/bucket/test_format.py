"""What an earlier version wrote to a store is read whole.

When a release stores something new, make one more fixture, and keep the others as they are:

    PYTHONPATH=tests .venv/bin/python -m bucket.test_format NAME
"""

import sys
import tarfile
from pathlib import Path

import pytest

from bucket.backed import await_followed, found
from bucket.stores import Folder
from harness import Cluster
from programs.samples import TARGETS, parts
from tpucache import Entry, Key, Program

FIXTURES = Path(__file__).parent / "fixtures"
VALUES = {"empty": b"", "plain": b"too short to compress", "several chunks": b"step" * 100_000}
PROGRAMS = [Program(b"executable", b"compiler", b"host", True), Program(b"second core")]


def make(name):
    with Cluster() as cluster:
        store = Folder(cluster.directory / "store")
        (node,) = found(cluster, store)
        cache = node.client()
        for key, value in VALUES.items():
            cache.put(key, value, notes={"job": "fixture"})
        cache.pin("plain")
        cache.put(Key("step", "session", "constants"), Entry(PROGRAMS, PROGRAMS, PROGRAMS))
        cache.fingerprints.register_key(1, 10)
        cache.fingerprints.register_value(10, b"whole")
        cache.fingerprints.register_key(2, 20)
        await_followed(node)
        with tarfile.open(FIXTURES / f"{name}.tar.gz", "x:gz") as archive:
            archive.add(store.path, ".")


@pytest.mark.parametrize("name", ["format-1"])
def test_a_store_of_an_earlier_version_is_read_whole(cluster, folder, name):
    with tarfile.open(FIXTURES / f"{name}.tar.gz") as archive:
        archive.extractall(folder.path, filter="data")

    (node,) = found(cluster, folder)

    cache = node.client()
    assert {key: cache.get(key) for key in VALUES} == VALUES
    assert cache.find("plain").notes == {"job": "fixture"}
    assert node.cli("ls", "--json", "plain").json()[0]["pinned"]
    assert cache.get(Key("step", "session", "other")) == b"executable"
    for target in TARGETS:
        programs = [cache.lookup(f"step|other|constants:{core}", target) for core in (0, 1)]
        assert list(map(parts, programs)) == list(map(parts, PROGRAMS))
    assert cache.fingerprints.lookup(1) == b"whole"
    assert cache.fingerprints.register_value(20, b"the other half")


if __name__ == "__main__":
    make(*sys.argv[1:])
