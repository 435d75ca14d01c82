"""A blocked executable is gone for good, by every way that it could come back."""

import pytest

import tpucache
from bucket.backed import await_followed, destroy, found
from cli.jax_files import contents, key_of, write_program
from harness import holders, program, wait_until
from jax_plugin.processes import COMPILED, DIRECTORY, HIT, warnings_of
from teams.members import members

BAD, GOOD = program("bad"), program("good")


def block(node, key):
    node.cli("block", key, "--reason", "wrong gradients")


def check_refused(node, key="step"):
    with pytest.raises(tpucache.Error, match="wrong gradients"):
        node.client().put(key, BAD)
    assert node.client().get(key) is None


def test_the_bytes_are_refused_under_any_key_until_they_are_unblocked(node):
    cache = node.client()
    cache.put("step", BAD), cache.put("copy", BAD), cache.pin("copy")

    block(node, "step")

    assert node.keys() == []
    check_refused(node, "other")
    assert "wrong gradients" in node.cli("why", "step", expect=None).text
    (listed,) = node.cli("block", "--list", "--json").json()
    assert (listed["key"], listed["reason"]) == ("step", "wrong gradients")
    assert cache.get_or_compile("step", lambda: GOOD) == cache.get("step") == GOOD
    node.cli("unblock", "step")
    assert cache.put("other", BAD).created
    node.cli("unblock", "step", expect=1)
    node.cli("block", "unknown", "--reason", "none", expect=1)


def test_a_block_is_one_teams(shared):
    ci, research, rival = members(shared, "ci", "research", "rival")
    ci.cache.put("step", BAD), rival.cache.put("step", BAD)

    research.cli("block", "step", "--reason", "wrong gradients")

    assert [it.cache.get("step") for it in (ci, research, rival)] == [BAD, None, BAD]
    assert ci.ask("block", "--list") == []
    ci.cli("block", "step", "--reason", "it hangs")
    assert "it hangs" in research.cli("why", "step", expect=None).text
    assert "it hangs" not in rival.cli("why", "step").text


def test_an_import_does_not_bring_them_back(node, tmp_path):
    write_program(tmp_path, "jit_step", BAD), write_program(tmp_path, "jit_eval", GOOD)
    node.cli("import", tmp_path)
    node.cli("bundle", bundle := tmp_path.parent / f"{tmp_path.name}.zip")
    block(node, key_of("jit_step"))

    for source in (tmp_path, bundle):
        (skipped,) = node.cli("import", source, "--json", expect=None).json()["skipped"]

        assert "wrong gradients" in skipped["reason"] and node.keys() == [key_of("jit_eval")]


def test_a_job_compiles_afresh_and_replaces_the_file_in_its_own_directory(jax, node, tmp_path):
    assert jax.run(node, **{DIRECTORY: tmp_path}) == COMPILED
    (name,) = contents(tmp_path)
    key = name.removesuffix("-cache")
    write_program(tmp_path, "jit_f0", BAD).rename(tmp_path / name)
    node.cli("rm", "--prefix", ""), node.cli("import", tmp_path)
    bad_file = contents(tmp_path)[name]
    block(node, key)

    worker = jax.start(node, **{DIRECTORY: tmp_path})

    assert worker.finish(120) == COMPILED and "wrong gradients" in warnings_of(worker)[0]
    assert contents(tmp_path)[name] != bad_file
    assert jax.run(None, **{DIRECTORY: tmp_path}) == jax.run(node) == HIT


def test_a_job_does_not_load_a_blocked_program_that_would_run(jax, node, tmp_path):
    jax.run(node, **{DIRECTORY: tmp_path})
    node.cli("bundle", bundle := tmp_path.parent / f"{tmp_path.name}.zip")

    block(node, *node.keys())

    assert jax.run(node, **{DIRECTORY: tmp_path}, TPUCACHE_BUNDLE=bundle) == COMPILED


def test_a_node_that_was_away_drops_its_copy_and_the_block_outlives_a_recovery(cluster, trio):
    trio[0].client().put("step", BAD)
    assert trio[2].client().get("step") == BAD
    trio[2].kill()

    block(trio[0], "step")

    trio[2].start()
    wait_until(lambda: not holders(trio, BAD), "no node holds the bytes")
    trio[0].kill(), trio[1].kill()
    wait_until(lambda: trio[2].cli("recover", "--yes", expect=None).code == 0, "it has recovered")
    cluster.leader()
    check_refused(trio[2])
    assert "recovered the cluster" in trio[2].log()


def test_a_block_outlives_the_cluster_and_an_old_copy_of_the_bucket(cluster, folder):
    (node,) = found(cluster, folder)
    node.client().put("step", BAD)
    await_followed(node)
    objects = {name: folder.read(name) for name in folder.names()}
    block(node, "step")
    await_followed(node)
    destroy(cluster)
    for name in folder.names("removed"):
        folder.delete(name)
    for name, content in objects.items():
        folder.write(name, content)

    (node,) = found(cluster, folder)

    assert node.client().get("step") is None
    check_refused(node)
    node.cli("unblock", "step")
    await_followed(node)
    destroy(cluster)
    assert found(cluster, folder)[0].client().put("other", BAD).created
