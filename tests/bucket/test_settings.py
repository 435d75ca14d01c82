"""A URL that cannot work stops the node with a reason. A store that refuses it is only reported."""

import pytest

from bucket.backed import await_followed, found, state
from bucket.s3 import BUCKET
from harness import cli, wait_until


@pytest.mark.parametrize(
    "url", ["programs", "ftp://programs", "s3://", "s3:/programs", "file://x/y"]
)
def test_a_malformed_url_is_refused_with_the_forms_that_work(cluster, s3, url):
    node = cluster.define("--object-store", url)

    refused = cli(*node.arguments, env=s3.env, expect=2, timeout=20)

    assert "--object-store" in refused.stderr
    assert all(scheme in refused.stderr for scheme in ("gs://", "s3://", "file://"))


def test_a_secret_in_the_url_is_refused_and_not_repeated(cluster, s3):
    node = cluster.define("--object-store", f"s3://user:hush@{BUCKET}")

    refused = cli(*node.arguments, env=s3.env, expect=2, timeout=20)

    assert "variables" in refused.stderr and "hush" not in refused.stderr


def test_a_folder_that_is_not_there_yet_is_made(cluster):
    path = cluster.directory / "not" / "there"
    node = cluster.add(env={"TPUCACHE_OBJECT_STORE": path.as_uri()})

    node.client().put("step", b"value")

    await_followed(node)
    assert len(list(path.glob("entries/*"))) == 1


@pytest.mark.parametrize("mistake", ["secret", "bucket"])
def test_a_store_that_refuses_the_node_is_reported_and_the_cache_works(cluster, s3, mistake):
    if mistake == "secret":
        s3.env["AWS_SECRET_ACCESS_KEY"] = "not-the-secret"
    else:
        s3.url = s3.url.replace(BUCKET, "no-such-bucket")
    (node,) = found(cluster, s3)

    problem = wait_until(lambda: state(node)["problem"], "the status names the problem")

    assert {"secret": "403", "bucket": "404"}[mistake] in problem
    assert problem.split()[0] in node.cli("status").text
    assert s3.env["AWS_SECRET_ACCESS_KEY"] not in problem + node.log()
    assert node.client().get_or_compile("step", lambda: b"value") == b"value"
    assert node.client().get("step") == b"value"
