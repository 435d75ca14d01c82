"""Fixtures that give a test real nodes, and show their logs when it fails."""

import os
import signal
from collections.abc import Generator, Iterator

import pytest

from harness import Cluster, Node, environment

FAILED = pytest.StashKey[bool]()

# A test that uses one of these fixtures needs no `system` mark of its own.
SYSTEM_FIXTURES = {"browser", "laptop", "s3_server"}
# Tests of the command line that need a mounted disk, or a shell from conda-forge.
SYSTEM_TESTS = {
    "test_a_disk_smaller_than_the_capacity_is_a_warning_and_a_full_one_an_error",
    "test_fish_completes_commands_and_flags",
    "test_zsh_completes_commands_and_flags",
}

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


@pytest.hookimpl(tryfirst=True)  # Before `-m` looks at the marks.
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    for item in items:
        if SYSTEM_FIXTURES.intersection(item.fixturenames) or item.name in SYSTEM_TESTS:
            item.add_marker(pytest.mark.system)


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
