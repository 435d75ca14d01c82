"""Fetches from peers, watched on the wire between hosts."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MIB, holders, in_parallel, program, wait_until

pytestmark = pytest.mark.system

VALUE = program("step", 8 * MIB)


@pytest.fixture
def sources(cluster):
    """Two mirrors that hold the value, beside voters that have no room for it."""
    cluster.start(3, "--capacity", "1MiB", on_hosts=True)
    sources = cluster.start(2, on_hosts=True)
    sources[0].client().put("step", VALUE)
    assert holders(cluster.nodes, VALUE) == sources
    return sources


@pytest.fixture
def reader(cluster, sources):
    """A node without the value, on a link so slow that a fetch takes about a second."""
    (reader,) = cluster.start(1, on_hosts=True)
    reader.host.throttle("64mbit")
    return reader


def test_a_node_fetches_a_blob_once_however_many_workers_ask(reader):
    assert set(in_parallel(lambda _: reader.client().get("step"), range(8))) == {VALUE}

    received, _ = reader.host.traffic()
    assert len(VALUE) < received < 1.5 * len(VALUE)


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_source_that_fails_in_mid_blob_is_left_for_another(sources, reader, fault):
    before = {source: source.host.traffic()[1] for source in sources}

    def sender():
        return next((s for s in sources if s.host.traffic()[1] > before[s] + MIB), None)

    reader.host.throttle("8mbit")
    with ThreadPoolExecutor() as pool:
        fetch = pool.submit(reader.client().get, "step")
        getattr(wait_until(sender, "a source is sending"), fault)()
        assert not fetch.done()
        reader.host.throttle(None)

        assert fetch.result(timeout=30) == VALUE
