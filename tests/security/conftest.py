"""A node with TLS and tokens, and clients that trust its CA."""

import pytest


@pytest.fixture
def credentials(cluster, monkeypatch):
    credentials = cluster.credentials()
    monkeypatch.setenv("TPUCACHE_CA_FILE", str(credentials.ca_file))
    return credentials


@pytest.fixture
def node(cluster, credentials):
    """A secured node that holds b"value" under "key"."""
    (node,) = cluster.start(1, credentials=credentials)
    node.client().put("key", b"value")
    return node
