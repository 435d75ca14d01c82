"""An empty object store for each test: a prefix on a real S3 server, or a folder."""

from contextlib import closing

import pytest

from bucket.s3 import S3Server
from bucket.stores import Folder, S3Prefix
from harness import Cluster


@pytest.fixture(scope="session")
def s3_server():
    with Cluster() as home, closing(S3Server(home)) as server:
        yield server


@pytest.fixture
def s3(s3_server):
    store = S3Prefix(s3_server)
    yield store
    store.proxy.close()


@pytest.fixture
def folder(cluster):
    return Folder(cluster.directory / "the store")


@pytest.fixture(params=[pytest.param("s3", marks=pytest.mark.system), "folder"])
def store(request):
    return request.getfixturevalue(request.param)
