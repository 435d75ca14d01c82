"""What Google's documentation says of its services. No test reaches the services themselves."""

from contextlib import closing

import pytest

from bucket.backed import await_followed, destroy, found, state
from bucket.gcs import Google
from harness import MIB, keeps, program, wait_until

VALUES = {key: program(key, MIB) for key in "abcde"}


@pytest.fixture
def google(cluster, folder):
    """A bucket that an earlier cluster has filled."""
    (node,) = found(cluster, folder)
    for key, value in VALUES.items():
        node.client().put(key, value)
    fingerprints = node.client().fingerprints
    fingerprints.register_key(1, 2)
    fingerprints.register_value(2, b"value")
    await_followed(node)
    destroy(cluster)
    with closing(Google(folder.path)) as google:
        yield google


def check_all_is_read(node):
    wait_until(lambda: (state(node) or {}).get("loaded"), "the store has been read")
    assert {key: node.client().get(key) for key in VALUES} == VALUES
    assert node.client().fingerprints.lookup(1) == b"value"


def test_the_service_account_of_the_tpu_tutorials_is_no_key_file(cluster, google):
    google.env["SERVICE_ACCOUNT"] = "tpu@example.iam.gserviceaccount.com"

    check_all_is_read(*found(cluster, google))


def test_a_new_node_gets_its_slow_token_before_a_job_needs_it(cluster, google):
    (leader,) = found(cluster, google)
    wait_until(lambda: state(leader)["loaded"], "the store has been read")
    google.token_seconds, before = 4, google.tokens

    idle, hurried = (cluster.add("--object-store", google.url, env=google.env) for _ in range(2))

    assert hurried.client().get("a") == VALUES["a"]
    wait_until(lambda: google.tokens == before + 2, f"{idle} has a token too")


def test_strays_of_any_name_are_passed_over(cluster, google):
    odd = ["", "/twice", "../up", "5\x7fbell", "8//x", "sub/", "sub/inside", "zz//"]
    google.strays = [f"{at}/{name}" for at in ("fingerprints", "entries", "blobs") for name in odd]

    check_all_is_read(*found(cluster, google))


def test_a_quick_replacement_is_no_failure_of_a_store_that_limits_writes(cluster, s3):
    (node,) = found(cluster, s3)
    s3.proxy.limits_writes, cache = True, node.client()

    cache.put("step", b"first")
    await_followed(node)
    cache.remove("step")
    cache.put("step", b"second")

    keeps(lambda: not state(node)["problem"], "the store has no problem", seconds=2)
    await_followed(node)
    assert s3.proxy.throttled and "falling behind" not in node.log()
