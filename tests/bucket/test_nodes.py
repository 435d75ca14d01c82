"""Each node's own part in writing to the store and reading from it."""

import os

from bucket.backed import await_followed, found, leave_behind, state
from bucket.stores import blob_name
from harness import MIB, program, wait_until

VALUE = program("step", 3 * MIB)


def received_anything(node):
    return "tpucache_received_bytes_total 0\n" not in node.http("/metrics")[1]


def test_a_holder_uploads_and_the_leader_downloads_nothing(cluster, store):
    (leader,) = found(cluster, store, "--capacity", MIB)
    holder = cluster.add("--object-store", store.url, env=store.env)

    holder.client().put("step", VALUE)

    await_followed(leader)
    assert blob_name(VALUE) in store.names() and not received_anything(leader)


def test_the_leader_uploads_for_a_holder_that_cannot(cluster, s3):
    (leader,) = found(cluster, s3, "--capacity", MIB)
    holder = cluster.add("--object-store", s3.url, env=s3.env | {"AWS_SECRET_ACCESS_KEY": "wrong"})

    holder.client().put("step", VALUE)

    await_followed(leader)
    assert blob_name(VALUE) in s3.names()


def test_one_nodes_trouble_with_the_store_is_its_own(cluster, s3):
    leave_behind(cluster, s3, {"step": VALUE})
    (leader,) = found(cluster, s3)
    wrong = s3.env | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    troubled = cluster.add("--object-store", s3.url, env=wrong)
    await_followed(leader)

    assert troubled.client().get("step") is None

    assert leader.client().get("step") == VALUE == troubled.client().get("step")
    assert troubled.name in wait_until(lambda: state(leader)["problem"], "the status names it")


def test_strays_of_any_kind_in_a_folder_are_passed_over(cluster, folder):
    leave_behind(cluster, folder, {"step": VALUE})
    for at in (folder.path / name for name in ("fingerprints", "entries", "blobs")):
        (at / "folder").mkdir(parents=True)
        os.mkfifo(at / "pipe")
        (at / "loop").symlink_to(".")
        (at / "dangling").symlink_to("nowhere")
        for name in ("empty", "new\nline", "draft#1", os.fsdecode(b"\xff")):
            (at / name).touch()

    (node,) = found(cluster, folder)

    await_followed(node)
    assert node.client().get("step") == VALUE
    assert node.client().fingerprints.lookup(1) is None
