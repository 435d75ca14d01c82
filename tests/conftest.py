"""Fixtures that give a test real nodes, and show their logs when it fails."""

import os
import signal
from collections.abc import Generator, Iterator

import pytest

from harness import Cluster, Node, environment

FAILED = pytest.StashKey[bool]()

# A shell's background job ignores Ctrl-C, and so would every worker that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_user_settings(monkeypatch: pytest.MonkeyPatch) -> None:
    """Keeps clients in this process away from a cache that the user has set up."""
    for name in os.environ.keys() - environment().keys():
        monkeypatch.delenv(name)


@pytest.fixture
def cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """A cluster without nodes. All that is started through it ends with the test."""
    cluster = Cluster()
    yield cluster
    cluster.close(keep_logs=request.node.stash.get(FAILED, False))


@pytest.fixture
def node(cluster: Cluster) -> Node:
    """A node on its own."""
    return cluster.start(1)[0]


@pytest.fixture
def trio(cluster: Cluster) -> list[Node]:
    """Three voters, the leader first."""
    cluster.start(3)
    return cluster.voters()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown":
        item.stash[FAILED] = True
        for fixture in getattr(item, "funcargs", {}).values():
            if isinstance(fixture, Cluster):
                report.sections.append(("logs", fixture.log_tails()))
    return report
