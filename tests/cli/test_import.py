"""`import` on directories that are damaged, cluttered, too big or not there."""

import os
import time
import zlib

from cli.jax_files import key_of, packed, write_program
from harness import BINARY, MIB, cli, free_address, program


def test_an_entry_is_the_executable_with_the_files_seconds_and_compression(node, tmp_path):
    write_program(tmp_path, "jit_step", b"executable")

    first, second = (node.cli("import", dir, "--json") for dir in (tmp_path, tmp_path.as_uri()))

    assert first.json() == {"imported": 1, "bytes": 10, "already_there": 0, "skipped": []}
    assert second.json() == {"imported": 0, "bytes": 0, "already_there": 1, "skipped": []}
    assert first.stderr == second.stderr == ""
    assert node.status()["misses"] == 0
    found = node.client().find(key_of("jit_step"))
    assert found.read() == b"executable"
    assert (found.notes["compile_seconds"], found.notes["compression"]) == ("7", "zlib")


def test_show_says_that_an_entry_was_imported_and_from_where(node, tmp_path):
    write_program(tmp_path, "jit_step", b"executable")
    node.cli("import", tmp_path)
    node.client().put("compiled", b"executable")

    assert (
        f"imported by `tpucache import` from the JAX cache {tmp_path}\n"
        in node.cli("show", key_of("jit_step")).text
    )
    assert node.cli("show", key_of("jit_step"), "--json").json()["imported_from"] == str(tmp_path)
    assert "import" not in node.cli("show", "compiled").text
    assert node.cli("show", "compiled", "--json").json()["imported_from"] is None


def test_each_thing_that_cannot_be_read_is_named_with_its_reason(node, tmp_path):
    write_program(tmp_path, "good", b"executable")
    flipped = bytearray(packed(program("flipped", 1000)))
    flipped[-20] ^= 1
    files = {
        "empty-cache": (b"", "empty"),
        "text-cache": (b"hello", "neither zstd nor zlib"),
        "short-cache": (zlib.compress(b"12"), "cut short"),
        "header-cache": (packed(b""), "no executable"),
        "flipped-cache": (flipped, "cannot be unpacked"),
        "-cache": (packed(b"executable"), "key cannot be empty"),
        "red\x1b[31m\n.txt": (b"", "does not end in -cache"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe-cache")
    (tmp_path / "folder-cache").mkdir()
    (tmp_path / "link-cache").symlink_to("nowhere")
    (tmp_path / "xla_gpu_per_fusion_autotune_cache_dir").mkdir()
    expected = {name: reason for name, (_, reason) in files.items()}
    expected |= {"pipe-cache": "not a file", "folder-cache": "not a file", "link-cache": "No such"}

    imported = node.cli("import", tmp_path, "--json")

    reasons = {skip["name"]: skip["reason"] for skip in imported.json()["skipped"]}
    assert reasons.keys() == expected.keys()
    assert all(expected[name] in reason for name, reason in reasons.items()), reasons
    assert len(imported.stderr.splitlines()) == len(expected) and "\x1b" not in imported.stderr
    assert node.keys() == [key_of("good")]


def test_a_file_is_unpacked_no_further_than_the_node_takes_and_not_in_memory(cluster, tmp_path):
    node = cluster.add("--capacity", "128MiB")
    bomb = write_program(tmp_path, "bomb", bytes(256 * MIB))
    limits = ["prlimit", f"--fsize={129 * MIB}"]

    importer = cluster.spawn("import", *limits, BINARY, "import", tmp_path, env=node.client_env)
    peak = 0
    while importer.running:
        peak = max(peak, anonymous_memory(importer))

    assert importer.wait() == 0
    assert f"{bomb.name}: it unpacks to more than 128.0 MiB" in importer.log()
    assert 0 < peak < 64 * MIB


def anonymous_memory(process):
    time.sleep(0.005)
    try:
        return process.memory()
    except StopIteration:  # It has just ended.
        return 0


def test_of_a_directory_that_does_not_fit_the_last_used_programs_stay(cluster, tmp_path):
    node = cluster.add("--capacity", "1MiB")
    for number in range(24):
        file = write_program(tmp_path, f"f{number}", program(f"f{number}", MIB // 10))
        os.utime(file, (number, number))
    (tmp_path / f"{key_of('f0')}-atime").write_bytes(bytes(8))

    assert "evicted" in node.cli("import", tmp_path).stderr

    held = {number for number in range(24) if node.client().get(key_of(f"f{number}"))}
    assert {0, 23} <= held and not held & {1, 2, 3}


def test_an_empty_directory_is_no_error_and_a_missing_one_is(node, tmp_path):
    assert "imported 0 programs" in node.cli("import", tmp_path).text
    assert str(tmp_path / "typo") in node.cli("import", tmp_path / "typo", expect=3).stderr
    assert "gs://BUCKET" in node.cli("import", "ftp://host/cache", expect=2).stderr


def test_an_import_stops_without_a_node_or_the_right_to_write(cluster, tmp_path):
    write_program(tmp_path, "jit_step", b"executable")
    credentials = cluster.credentials()
    node = cluster.add(credentials=credentials)
    reader = {"TPUCACHE_TOKEN_FILE": credentials.read_token_file}

    assert "only for reading" in node.cli("import", tmp_path, env=reader, expect=3).stderr
    assert "cannot reach" in cli("import", tmp_path, "--addr", free_address(), expect=3).stderr


def test_an_import_spares_what_is_in_use_and_counts_what_stayed(cluster, tmp_path):
    (node,) = cluster.start(1, "--capacity", "10MiB")
    cache, in_use = node.client(), {key: program(key, MIB) for key in "abcdef"}
    for key, value in in_use.items():
        cache.put(key, value, notes={"compile_seconds": "1"})
        assert cache.get(key)
    for name in map(str, range(20)):
        write_program(tmp_path, name, program(name, MIB))

    report = node.cli("import", tmp_path, "--json").json()

    assert (report["imported"], len(report["skipped"])) == (4, 16)
    assert {key: cache.get(key) for key in in_use} == in_use


def test_since_leaves_out_what_is_old_and_a_dry_run_imports_nothing(node, tmp_path):
    for function in ("jit_old", "jit_new"):
        file = write_program(tmp_path, function, function.encode())
        if function == "jit_old":
            os.utime(file, (1e9, 1e9))

    for since, count in {"30d": 1, "2001-01-01": 2}.items():
        tried = node.cli("import", tmp_path, "--since", since, "--dry-run", "--json").json()
        assert (tried["imported"], node.keys()) == (count, [])
    node.cli("import", tmp_path, "--since", "30d")

    assert node.keys() == [key_of("jit_new")]
