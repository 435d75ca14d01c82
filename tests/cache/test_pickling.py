"""A client goes to another process, and its token's text into no pickle."""

import multiprocessing
import pickle

import pytest

from tpucache import Client


@pytest.fixture
def secured(cluster):
    node = cluster.add(credentials=cluster.credentials())
    node.client().put("key", b"value")
    return node


def test_a_child_of_multiprocessing_can_use_the_client(secured):
    cache = secured.client()
    assert secured.credentials.token.encode() not in pickle.dumps(cache)

    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(Client.get, (cache, "key")) == b"value"


def test_any_other_process_brings_a_token_of_its_own(cluster, secured):
    source = f"""
        import pickle, tpucache
        try:
            print(pickle.loads({pickle.dumps(secured.client())!r}).get("key"))
        except tpucache.PermissionDenied:
            print("denied")"""

    assert cluster.worker(None, source).finish() == ["denied"]
    token = {"TPUCACHE_TOKEN": secured.credentials.read_token}
    assert cluster.worker(None, source, env=token).finish() == ["b'value'"]
