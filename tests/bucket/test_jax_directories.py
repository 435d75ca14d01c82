"""`import` and `export` of a JAX cache directory that is in a bucket."""

import shutil
import zlib

from cli.jax_files import contents, key_of, packed, run_job
from harness import MIB, program
from jax_plugin.processes import Jax


def test_a_directory_goes_through_the_cache_from_one_prefix_to_another(cluster, s3, tmp_path):
    node, jax, directory = cluster.add(), Jax(cluster), tmp_path / "cache"
    run_job(jax, None, directory, "zstd")
    files = contents(directory)
    shutil.rmtree(directory)
    cut = {"cut-cache": max(files.values(), key=len)[:-9], "stray": b"x", "deeper/a-cache": b"x"}
    for name, content in (files | cut).items():
        s3.write(f"old/{name}", content)

    imported = node.cli("import", f"{s3.url}/old/", "--json", env=s3.env).json()
    node.cli("export", f"{s3.url}/new", env=s3.env)

    assert {skip["name"] for skip in imported["skipped"]} == {"cut-cache", "stray", "deeper"}
    assert s3.names("new") == {f"new/{name}" for name in files if name != ".lockfile"}
    assert run_job(jax, node, directory, "zstd") == []
    for name in s3.names("new"):
        (directory / name.removeprefix("new/")).write_bytes(s3.read(name))
    assert run_job(jax, None, directory, "zstd") == []


def test_a_program_of_several_parts_comes_back_whole(node, s3):
    name, executable = f"{key_of('jit_step')}-cache", program("step", 11 * MIB)
    s3.write(f"old/{name}", packed(executable))

    node.cli("import", f"{s3.url}/old", env=s3.env)
    node.cli("export", f"{s3.url}/new", env=s3.env)

    assert zlib.decompress(s3.read(f"new/{name}")) == (7).to_bytes(4) + executable
    assert "1 already there" in node.cli("export", f"{s3.url}/new", env=s3.env).text


def test_a_bucket_that_refuses_is_a_failure_and_not_an_empty_directory(node, s3):
    for command in ("import", "export"):
        refused = node.cli(command, s3.url, env=s3.env | {"AWS_SECRET_ACCESS_KEY": "?"}, expect=3)
        assert s3.url in refused.stderr and "403" in refused.stderr
