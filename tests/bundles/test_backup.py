"""A bundle keeps all that a cache has, in bytes that depend on that alone, for every later release.

When a release stores something new, make one more fixture, and keep the others as they are:

    PYTHONPATH=tests .venv/bin/python -m bundles.test_backup NAME
"""

import json
import os
import sys
import zipfile
from pathlib import Path

import pytest

import tpucache
from harness import MIB, Cluster, program
from jobs.records import report
from programs.samples import TARGETS, parts
from teams.members import members
from tpucache import Entry, Key, Program

FIXTURES = Path(__file__).parent / "fixtures"
VALUES = {"empty": b"", "plain": b"value", "same": b"value", "large": b"step" * 2 * MIB}
PROGRAMS = [Program(b"executable", b"compiler", b"host", True), Program(b"second core")]


def fill(node, order=1):
    cache = node.client()
    for key, value in list(VALUES.items())[::order]:
        cache.put(key, value, notes={"job": "fixture"})
    cache.pin("plain")
    cache.put(Key("step", "session", "constants"), Entry(PROGRAMS, PROGRAMS, PROGRAMS))
    cache.fingerprints.register_key(1, 10)
    cache.fingerprints.register_value(10, b"whole")
    cache.fingerprints.register_key(2, 20)
    cache.put("bad", b"bad")
    node.cli("block", "bad", "--reason", "wrong gradients")
    report(node, "nightly", ["same", "empty", "large"])


def check_filled(node):
    cache = node.client()
    assert {key: cache.get(key) for key in VALUES} == VALUES
    assert cache.find("plain").notes == {"job": "fixture"}
    assert [it["key"] for it in node.cli("ls", "--json").json() if it["pinned"]] == ["plain"]
    for target in TARGETS:
        programs = [cache.lookup(f"step|other|constants:{core}", target) for core in (0, 1)]
        assert list(map(parts, programs)) == list(map(parts, PROGRAMS))
    assert cache.fingerprints.lookup(1) == b"whole"
    assert cache.fingerprints.register_value(20, b"the other half")
    with pytest.raises(tpucache.Error, match="wrong gradients"):
        cache.put("bad", b"bad")
    (run,) = node.cli("job", "nightly", "--json").json()["runs"]
    assert [it["key"] for it in run["programs"]] == ["same", "empty", "large"]


def index_of(bundle):
    with zipfile.ZipFile(bundle) as archive:
        assert archive.testzip() is None
        return json.loads(archive.read("index.json"))["own"]


def test_a_new_cluster_gets_all_that_the_old_one_had(cluster, node, bundle):
    fill(node)
    node.cli("bundle", bundle)
    clone = cluster.add(join=[])

    assert clone.cli("import", bundle, "--dry-run", "--json").json()["imported"] == 5
    assert clone.keys() == []
    clone.cli("import", bundle)

    assert clone.cli("import", bundle, "--json").json()["already_there"] == 5
    clone.cli("bundle", again := bundle.with_name("again.zip"))
    assert again.read_bytes() == bundle.read_bytes()
    check_filled(clone)


@pytest.mark.parametrize("name", ["format-1"])
def test_a_bundle_of_an_earlier_version_is_read_whole(node, name):
    node.cli("import", FIXTURES / f"{name}.zip")

    check_filled(node)


def test_the_same_content_gives_the_same_bytes_on_any_cluster(cluster, node, bundle):
    other = cluster.add(join=[])
    fill(node), fill(other, order=-1)
    other.client().get("plain")

    node.cli("bundle", bundle), other.cli("bundle", second := bundle.with_name("second.zip"))

    assert bundle.read_bytes() == second.read_bytes()


def test_a_job_or_a_prefix_gives_a_part(node, bundle):
    fill(node)

    def keys(*flags):
        node.cli("bundle", bundle, *flags)
        return [entry["key"]["prefix"] for entry in index_of(bundle)["entries"]]

    assert keys("--job", "nightly") == ["empty", "large", "same"]
    assert keys("--prefix", "p") == ["plain"]
    node.cli("bundle", bundle, "--job", "mistyped", expect=1)
    assert len(index_of(bundle)["entries"]) == 1 and len(list(bundle.parent.glob("*.zip*"))) == 1


def test_an_admins_bundle_has_every_team_and_a_members_only_its_own(cluster, shared, bundle):
    ci, rival, admin = members(shared, "ci", "rival", "admin")
    ci.cache.put("step", b"of ci"), rival.cache.put("step", b"of rival")
    clone = cluster.add(*shared.flags, join=[])
    new_ci, new_rival, new_admin = members(clone, "ci", "rival", "admin")

    admin.cli("bundle", bundle)

    assert "team" in new_rival.cli("import", bundle, expect=3).stderr and not new_admin.keys()
    new_admin.cli("import", bundle)
    assert (new_ci.cache.get("step"), new_rival.cache.get("step")) == (b"of ci", b"of rival")
    ci.cli("bundle", bundle)
    assert len(index_of(bundle)["entries"]) == 1 and b"rival" not in bundle.read_bytes()


def test_a_damaged_program_is_skipped_and_named_and_the_rest_imported(cluster, node, bundle):
    values = {key: program(key, 5 * MIB) for key in ("first", "second")}
    for key, value in values.items():
        node.client().put(key, value)
    node.cli("bundle", bundle)
    content = bytearray(bundle.read_bytes())
    content[MIB] ^= 1
    bundle.write_bytes(content)
    clone = cluster.add(join=[])

    said = clone.cli("import", bundle, expect=None)

    assert "first" in said.stderr and "damaged" in said.stderr
    assert (clone.keys(), clone.client().get("second")) == (["second"], values["second"])


@pytest.mark.parametrize("cause", ["no bundle", "cut short", "upgrade", "limit", "damaged"])
def test_what_is_no_bundle_of_ours_is_refused_with_its_cause(node, bundle, cause):
    with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        if cause != "no bundle":
            archive.writestr("format", f"tpucache bundle {1 + (cause == 'upgrade')}\n")
        archive.writestr("index.json", b" " * (257 * MIB if cause == "limit" else 1))
    if cause == "cut short":
        os.truncate(bundle, 100)

    assert cause in node.cli("import", bundle, expect=3).stderr


if __name__ == "__main__":
    with Cluster() as cluster:
        fill(node := cluster.add())
        node.cli("bundle", FIXTURES / f"{sys.argv[1]}.zip")
