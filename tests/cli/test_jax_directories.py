"""`import` and `export` with real JAX on both sides."""

import shutil

import pytest

from cli.jax_files import FUNCTIONS, contents, key_of, run_job

MAGIC = {"zlib": b"\x78", "zstd": b"\x28\xb5\x2f\xfd"}


@pytest.mark.parametrize("codec", MAGIC)
def test_a_job_that_hit_in_a_directory_hits_after_an_import_and_after_an_export(
    jax, node, tmp_path, codec
):
    directory = tmp_path / "jax cache"
    assert run_job(jax, None, directory, codec) == sorted(FUNCTIONS)
    whole = next(directory.glob("jit_f0-*-cache")).read_bytes()
    assert whole.startswith(MAGIC[codec]) and len(list(directory.glob("*-atime"))) == 3
    broken = {
        f"{key_of('half')}-cache": whole[: len(whole) // 2],
        f"{key_of('all_but_a_byte')}-cache": whole[:-1],
        "notes.txt": b"stray",
    }
    for name, content in broken.items():
        (directory / name).write_bytes(content)
    before = contents(directory)

    imported = node.cli("import", directory)

    assert "imported 3 programs" in imported.text and "3 skipped" in imported.text
    assert sorted(line.split()[2] for line in imported.stderr.splitlines()) == sorted(
        f"{name}:" for name in broken
    )
    assert contents(directory) == before
    shutil.rmtree(directory)
    assert node.cli("export", directory, "--json").json()["exported"] == 3
    assert run_job(jax, None, directory, codec) == []
    shutil.rmtree(directory)
    assert run_job(jax, node, directory, codec) == []


def test_a_job_that_drops_its_directory_hits_what_was_imported_from_a_copy(jax, node, tmp_path):
    run_job(jax, None, tmp_path / "original", "zlib")
    copy = (tmp_path / "original").rename(tmp_path / "copy")

    node.cli("import", copy, "--known-as", tmp_path / "original")

    assert run_job(jax, node, None, "zlib") == []


def test_stock_jax_hits_what_the_plugin_stored_once_it_is_exported(jax, node, tmp_path):
    own, other = tmp_path / "own", tmp_path / "other"
    assert run_job(jax, node, own, "zstd") == sorted(FUNCTIONS)
    shutil.rmtree(own)

    assert node.cli("export", own, "--json").json()["advice"] is None
    assert run_job(jax, None, own, "zstd") == []

    # Only a JAX that hashes the directory's path is given advice, and it must do as it is told.
    advice = node.cli("export", other, "--json").json()["advice"]
    setting = [advice.split()[-1].rstrip(".").split("=")] if advice else []
    assert run_job(jax, None, other, "zstd", **dict(setting)) == []
