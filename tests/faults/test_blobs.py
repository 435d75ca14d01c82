"""Blobs that are spoilt, files that are not the node's, and a capacity that has shrunk."""

import os
import resource
import shutil
import subprocess
import sys

import pytest

import tpucache
from faults.damage import altered, contents, deleted, emptied, garbage, truncated
from faults.disk import Disk
from harness import MIB, blob_of, program, wait_until

DAMAGES = [altered, garbage, truncated, emptied, deleted]
# A small blob is kept open and sent inline, and a large one goes as a descriptor or a stream.
SIZES = [6000, MIB]
VALUE = program("step", MIB)

READERS = {
    "get": lambda node, key: node.client().get(key),
    "view": lambda node, key: node.client().view(key),
    "tcp": lambda node, key: tpucache.Client(node.tcp_addr).get(key),
    "command": lambda node, key: node.cli("get", key, "-o", "-", expect=None).stdout or None,
}

running_or_stopped = pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])


def spoil_one_of_each(node, stopped):
    """Stores and spoils a value for each damage, size and reader. Returns how to check each."""
    cases = []
    for damage in DAMAGES:
        for size in SIZES:
            for name, read in READERS.items():
                key = f"{damage.__name__}/{size}/{name}"
                value = program(key, size)
                node.client().put(key, value)
                assert read(node, key) == value
                cases.append((damage, blob_of(node, value), key, value, read))
    if stopped:
        node.stop()
    for damage, file, *_ in cases:
        damage(file)
    if stopped:
        node.start()
    return [case[1:] for case in cases]


@running_or_stopped
def test_a_node_mends_a_spoilt_blob_from_its_peer(cluster, stopped):
    _, node = cluster.start(2)

    for file, key, value, read in spoil_one_of_each(node, stopped):
        assert read(node, key) == value, key
        assert file.read_bytes() == value, key


@running_or_stopped
def test_a_spoilt_last_copy_is_a_miss_and_is_compiled_again(node, stopped):
    for _, key, value, read in spoil_one_of_each(node, stopped):
        assert read(node, key) is None, key
        assert node.client().get_or_compile(key, lambda v=value: v) == value == read(node, key)


@pytest.mark.parametrize("damage", [altered, deleted])
def test_a_put_is_not_turned_away_for_a_spoilt_blob_that_nobody_has_read(node, damage):
    cache = node.client()
    cache.put("step", VALUE)
    damage(blob_of(node, VALUE))

    cache.put("step", VALUE)

    assert cache.get("step") == VALUE


@pytest.mark.parametrize("damage", [altered, truncated])
def test_a_verified_read_refuses_a_blob_that_was_spoilt_after_it_was_found(node, damage):
    value = program("step", 3 * MIB + 1)
    node.client().put("step", value)
    found = node.client().find("step")
    assert found.read(verify=True) == value

    damage(blob_of(node, value))

    with pytest.raises(tpucache.Unavailable):
        found.read(verify=True)


@pytest.mark.system
@pytest.mark.parametrize(
    "call", ["get_or_compile('step', compile)", "get_or_compile_all({'step': compile})['step']"]
)
def test_a_hit_that_the_disk_fails_to_read_for_the_worker_is_compiled(node, call):
    node.client().put("step", VALUE)
    strace = ["strace", "--follow-forks", "--output=/dev/null", "--inject=pread64:error=EIO"]
    script = f"import tpucache; compile = lambda: b'own'; print(tpucache.Client().{call})"

    worker = subprocess.run(
        [*strace, f"--trace-path={blob_of(node, VALUE)}", sys.executable, "-c", script],
        env=os.environ | node.client_env,
        capture_output=True,
        text=True,
        timeout=60,
    )

    assert worker.stdout == "b'own'\n", worker.stderr
    assert "compiling without the cache: cannot read the node's file" in worker.stderr


@pytest.mark.system
def test_stray_files_and_lost_and_found_are_neither_served_nor_counted_nor_deleted(cluster):
    node = cluster.define("--capacity", "2MiB")
    Disk(cluster, node)
    assert (node.data_dir / "lost+found").is_dir()
    node.start().client().put("step", VALUE)
    node.stop()
    blob = blob_of(node, VALUE).relative_to(node.data_dir)
    strays = ["lost+found/#12", "notes.txt", "blobs/README", "blobs/lost+found/#13"]
    strays += [f"{blob}.bak", f"{blob.parent}/.nfs0001", f"blobs/lost+found/{blob.name}"]
    for stray in [*strays, "tmp/lost+found/#14", "raft/lost+found/#15", "raft/README"]:
        (node.data_dir / stray).parent.mkdir(exist_ok=True)
        (node.data_dir / stray).write_bytes(program(stray, MIB // 2))

    cache = node.start().client()

    assert cache.get("step") == VALUE and node.status()["used_bytes"] == MIB
    assert cache.put("evicts", program("evicts", 2 * MIB)).created
    left = contents(node.data_dir)
    assert all(left.get(stray) == program(stray, MIB // 2) for stray in strays)


def test_a_stray_in_the_place_of_a_blob_or_its_folder_does_not_block_the_put(node):
    cache = node.client()
    cache.put("step", VALUE)
    blob = blob_of(node, VALUE)

    for place, make in [(blob, blob.mkdir), (blob.parent, blob.parent.touch)]:
        node.stop()
        shutil.rmtree(blob.parent)
        place.parent.mkdir(exist_ok=True)
        make()
        node.start()

        assert cache.get("step") is None
        assert cache.put("step", VALUE).created and cache.get("step") == VALUE


@pytest.mark.parametrize("folder", ["blobs", "tmp"])
def test_a_folder_that_is_deleted_under_the_node_is_made_again(cluster, folder):
    node, _ = cluster.start(2)
    cache = node.client()
    cache.put("step", VALUE)
    mode = (node.data_dir / folder).stat().st_mode

    shutil.rmtree(node.data_dir / folder)

    assert cache.get("step") == VALUE and cache.put("next", program("next")).created
    assert (node.data_dir / folder).stat().st_mode == mode


def test_what_a_lowered_capacity_has_no_room_for_is_served_from_the_peer(cluster):
    _, node = cluster.start(2)
    values = {key: program(key, MIB) for key in "abc"} | {"large": program("large", 3 * MIB)}
    for key, value in values.items():
        assert node.client().put(key, value).durable

    node.flags = ["--capacity", "2MiB"]
    cache = node.restart().client()

    assert node.status()["used_bytes"] <= 2 * MIB
    assert all(cache.get(key) == value for key, value in values.items())
    wait_until(
        lambda: sum(map(len, contents(node.data_dir / "blobs").values())) <= 2 * MIB,
        "the disk is within the capacity",
    )


@pytest.mark.parametrize("size", [6000, 3 * MIB])
@pytest.mark.parametrize("call", ["get", "get_or_compile", "read", "lookup", "command"])
def test_every_copy_is_verified_and_mended_from_a_peer_after_its_first_use(cluster, call, size):
    _, node = cluster.start(2)
    cache, value = node.client(), program("step", size)
    uid = cache.put("step", value).uid
    read = {
        "get": lambda: cache.get("step"),
        "get_or_compile": lambda: cache.get_or_compile("step", pytest.fail),
        "read": lambda: cache.find("step").read(),
        "lookup": lambda: cache.lookup_uid(uid, 0).executable,
        "command": lambda: node.cli("get", "step", "-o", "-").stdout,
    }[call]
    assert read() == value
    file = blob_of(node, value)
    file.chmod(0o600)

    altered(file)

    assert read() == value


def test_a_lack_of_descriptors_does_not_cost_an_intact_blob_its_place(node):
    value = program("step", MIB)
    node.client().put("step", value)
    cache = node.restart().client()
    assert cache.get("other") is None
    limits = resource.prlimit(node.process.pid, resource.RLIMIT_NOFILE)

    resource.prlimit(node.process.pid, resource.RLIMIT_NOFILE, (0, limits[1]))
    assert cache.get("step") is None
    resource.prlimit(node.process.pid, resource.RLIMIT_NOFILE, limits)

    assert node.client().get("step") == value
