"""Deleting a node's files, or some of them, is always safe."""

import shutil

import pytest

import tpucache
from harness import program, wait_until


def await_new(node, old_id):
    wait_until(lambda: node.status_if_listening().get("id", old_id) != old_id, "it is a new node")


@pytest.mark.parametrize("size", [1, 3], ids=["alone", "founder of three"])
def test_a_node_whose_directory_is_deleted_starts_anew(cluster, size):
    node = cluster.define()
    node.socket = node.data_dir / "tpucache.sock"
    node.start()
    others = cluster.start(size - 1) if size > 1 else []
    node.client().put("old", program("old"))
    old_id = node.status()["id"]

    shutil.rmtree(node.data_dir)

    await_new(node, old_id)
    cluster.check_whole()
    assert node.client().get("old") == (program("old") if others else None)
    node.stop()
    assert node.start().client().put("new", b"value").created


def test_a_node_that_dies_while_its_directory_is_deleted_starts_again(node):
    cache = node.client()
    shutil.rmtree(node.data_dir)
    with pytest.raises(tpucache.Error):
        cache.put("step", program("step"))

    assert node.restart().client().put("step", program("step")).created


def test_a_directory_with_nothing_but_blobs_is_a_new_one(cluster):
    node = cluster.define()
    (node.data_dir / "blobs" / "ab").mkdir(parents=True)

    assert node.start().client().put("step", b"value").created


def test_a_deleted_socket_comes_back(node):
    node.client().put("step", b"value")

    node.socket.unlink()

    wait_until(
        lambda: node.cli("get", "step", "-o", "-", expect=None).text == "value", "it is back"
    )
