"""`export` of entries with awkward keys and notes, into directories that are in use or unusable."""

import zlib

from cli.jax_files import contents, key_of

NOTES = {"compression": "zlib", "compile_seconds": "12.9"}


def test_a_program_gets_its_file_and_the_time_of_its_last_use(node, tmp_path):
    key, directory = key_of("jit_step"), tmp_path / "new" / "folder"
    node.client().put(key, b"executable", notes=NOTES)
    node.client().put(key_of("jit_other"), b"executable", notes=NOTES)
    used = node.cli("show", key, "--json").json()["used_unix_ms"]

    exported = node.cli("export", directory, "--prefix", "jit_step")

    assert "exported 1 program " in exported.text and exported.stderr == ""
    files = contents(directory)
    assert files.keys() == {f"{key}-cache", f"{key}-atime"}
    assert zlib.decompress(files[f"{key}-cache"]) == (12).to_bytes(4) + b"executable"
    assert int.from_bytes(files[f"{key}-atime"], "little") == used * 1_000_000


def test_files_that_are_there_stay(node, tmp_path):
    node.client().put("key", b"executable", notes=NOTES)
    (tmp_path / "key-cache").write_bytes(b"JAX's own")

    assert node.cli("export", tmp_path, "--json").json()["already_there"] == 1
    assert contents(tmp_path) == {"key-cache": b"JAX's own"}


def test_no_key_or_note_leads_out_of_the_directory(node, tmp_path):
    directory = tmp_path / "inside"
    keys = ["../outside", f"{tmp_path}/absolute", "a/b", "nul\0", "long" * 100]
    for key in keys:
        node.client().put(key, b"executable", notes=NOTES)
    alias = {"jax_directory": str(directory), "jax_directory_key": "../alias"}
    node.client().put("aliased", b"executable", notes=NOTES | alias)
    node.client().put("..", b"executable", notes=NOTES)

    exported = node.cli("export", directory, "--json").json()

    assert {skip["name"] for skip in exported["skipped"]} == {*keys, "aliased"}
    assert {file.name for file in tmp_path.rglob("*")} == {"inside", "..-cache", "..-atime"}


def test_entries_that_are_not_jaxs_are_counted_and_left_out(node, tmp_path):
    node.cli("put", "dataset", "-", stdin=b"value")

    assert "1 entry not from JAX" in node.cli("export", tmp_path).text
    assert contents(tmp_path) == {}


def test_an_entry_whose_bytes_are_damaged_is_skipped(node, tmp_path):
    node.client().put("damaged", bytes(1 << 20), notes=NOTES)
    (blob,) = node.blob_files()
    blob.chmod(0o600)
    blob.write_bytes(b"\1" * (1 << 20))
    node.client().put("whole", b"executable", notes=NOTES)

    assert "skipped damaged" in node.cli("export", tmp_path).stderr
    assert contents(tmp_path).keys() == {"whole-cache", "whole-atime"}


def test_a_directory_that_cannot_be_made_is_named(node, tmp_path):
    (tmp_path / "file").touch()

    assert str(tmp_path / "file") in node.cli("export", tmp_path / "file", expect=3).stderr
