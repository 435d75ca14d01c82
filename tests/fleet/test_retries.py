"""A change that is sent again under its request id acts once, whoever hears the repeat."""

import uuid

import pytest

from harness import in_parallel, rpc, wait_until


def put(node, request_id):
    with rpc.channel(node.addr) as channel:
        return rpc.stub(channel).Put(rpc.upload("key", b"old", request_id=request_id), timeout=30)


def remove(node, request_id, **which):
    request = rpc.messages().RemoveRequest(request_id=request_id, **which)
    with rpc.channel(node.addr) as channel:
        return rpc.stub(channel).Remove(request, timeout=30).removed


@pytest.fixture
def request_id():
    return uuid.uuid4().bytes


def test_simultaneous_repeats_of_a_put_all_get_the_first_answer(trio, request_id):
    answers = in_parallel(lambda node: put(node, request_id), trio * 2)

    assert {(answer.created, answer.uid) for answer in answers} == {(True, trio[0].uids()["key"])}
    assert not put(trio[0], uuid.uuid4().bytes).created


def test_a_repeated_put_does_not_bring_back_what_was_removed(cluster, trio, request_id):
    first = put(trio[1], request_id)
    assert trio[2].client().remove("key")
    trio[0].kill()
    cluster.leader()

    repeat = put(trio[2], request_id)

    assert (repeat.created, repeat.uid) == (True, first.uid)
    assert trio[2].keys() == []


@pytest.mark.parametrize("by", ["key", "prefix"])
def test_a_repeated_removal_spares_the_entry_that_came_after_it(cluster, trio, request_id, by):
    which = {"key": rpc.messages().Key(prefix="key")} if by == "key" else {"prefix": "k"}
    trio[1].client().put("key", b"old")
    assert remove(trio[1], request_id, **which) == 1
    trio[1].client().put("key", b"new")
    for node in trio:
        node.kill()
    in_parallel(lambda node: node.start(), trio)
    cluster.settle()

    assert remove(trio[2], request_id, **which) == 1

    assert trio[2].client().get("key") == b"new"


def test_a_repeated_put_brings_the_bytes_again_if_their_only_holder_is_gone(cluster, request_id):
    voters = cluster.start(3, "--capacity", "1")
    (first_node,) = cluster.start(1)
    first = put(first_node, request_id)
    assert not first.durable
    first_node.kill()
    wait_until(lambda: voters[0].client().get("key") is None, "the entry is a miss")
    (second_node,) = cluster.start(1)

    repeat = put(second_node, request_id)

    assert (repeat.created, repeat.uid) == (True, first.uid)
    assert voters[0].client().get("key") == b"old"
