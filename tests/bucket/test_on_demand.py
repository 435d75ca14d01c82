"""`run` on an empty machine reads only what its job uses, and may be kept from writing."""

import pytest

from bucket.backed import leave_behind
from bucket.proxy import WRITES
from cli.conftest import home
from harness import program

__all__ = ["home"]

VALUES = {f"step-{number}": program(f"{number}") for number in range(200)}


def everything(folder):
    files = filter(lambda path: path.is_file(), folder.path.rglob("*"))
    return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in files}


@pytest.mark.parametrize("flags", [[], ["--object-store-read-only"]], ids=["writing", "reading"])
def test_one_hit_among_many_entries_takes_a_few_requests(cluster, home, s3, flags):
    leave_behind(cluster, s3, VALUES)
    home.env = s3.env
    s3.proxy.requests.clear()

    ran = home.run("--object-store", s3.url, *flags, sh="tpucache get step-7 -o -; sleep 2")
    home.await_no_node()

    assert (ran.stdout, ran.stderr) == (VALUES["step-7"], "")
    assert len(s3.proxy.requests) < 20, s3.proxy.requests
    assert not flags or not any(method in WRITES for method, _ in s3.proxy.requests)


def test_a_listing_still_has_all_that_the_store_has(cluster, home, folder):
    leave_behind(cluster, folder, VALUES)

    ran = home.run("--object-store", folder.url, sh="tpucache ls --json")

    assert len(ran.json()) == len(VALUES)


def test_a_reader_changes_nothing_whatever_its_job_does(cluster, home, folder):
    leave_behind(cluster, folder, {"old": b"old", "bad": b"bad", "kept": b"kept"})
    before = everything(folder)
    script = """set -e; tpucache rm old; tpucache block bad --reason slow; tpucache pin kept
        echo new | tpucache put new -; sleep 3; tpucache get new -o -"""

    ran = home.run("--object-store", folder.url, "--object-store-read-only", sh=script)
    home.await_no_node()

    assert ran.text.endswith("new\n") and ran.stderr == ""
    assert everything(folder) == before
