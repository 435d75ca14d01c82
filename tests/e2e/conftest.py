"""One cluster, one release of the chart and a few caches, which all tests share.

The files run in the order of their numbers: later ones take hosts away, and the last uninstalls.
"""

import os
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from e2e import diagnosis, images
from e2e.caches import Cache, on_our_disk
from e2e.chart import CHART, NAMESPACE, RELEASE, example, helm
from e2e.kube import Kube, name_of
from e2e.machines import KindMachines, LocalMachines, share
from e2e.workers import HELD, RESTRICTED, Team

FIGURES = pytest.StashKey[dict[str, str]]()
KUBE = pytest.StashKey[Kube]()
VALUES = Path(__file__).parent / "values.yaml"
SUMMARY_CHARACTERS = 1500


def pytest_addoption(parser):
    parser.addoption("--kind", metavar="NAME", help="use this kind cluster, and power nothing off")


def pytest_configure(config):
    config.addinivalue_line("markers", "power: adds, unplugs or powers off hosts")
    config.stash[FIGURES] = {}


def pytest_collection_modifyitems(config, items):
    if config.getoption("--kind", None):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("power")])
        items[:] = [item for item in items if not item.get_closest_marker("power")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and report.when != "teardown" and KUBE in item.config.stash:
        report.sections.extend(diagnosis.describe(item.config.stash[KUBE]))
    if report.failed and (crash := getattr(report.longrepr, "reprcrash", None)):
        # The summary's one line may be all that is kept of a long log.
        message = " ".join(crash.message.split())[:SUMMARY_CHARACTERS]
        crash.message = f"{Path(crash.path).name}:{crash.lineno}: {message}"
    return report


def pytest_terminal_summary(terminalreporter, config):
    # Otherwise pytest cuts each failure's summary to the terminal's width, often before its cause.
    os.environ.setdefault("CI", "true")
    for name, figure in config.stash[FIGURES].items():
        terminalreporter.write_line(f"{name}: {figure}")


@pytest.fixture(scope="session")
def figures(pytestconfig):
    """What is put here is printed at the end of the run."""
    return pytestconfig.stash[FIGURES]


@pytest.fixture(scope="session")
def scratch():
    # Not under pytest's own folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory(prefix="tpucache-e2e-") as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def machines(pytestconfig, scratch):
    kind = pytestconfig.getoption("--kind", None)
    machines = KindMachines(kind) if kind else LocalMachines()
    # So that the cluster goes down when the run is stopped, too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with ThreadPoolExecutor() as pool:
            python = pool.submit(images.python_with_jax)
            worker = pool.submit(images.worker, scratch)
            machines.up()
            machines.load(images.ARCHIVE)
            machines.load(worker.result())
            share(python.result(), "python")
        yield machines
    finally:
        machines.down()


@pytest.fixture(scope="session")
def kube(pytestconfig, machines, scratch):
    kube = pytestconfig.stash[KUBE] = Kube(machines.enter, scratch)
    yield kube
    kube.close()


@pytest.fixture(scope="session")
def hosts(kube):
    """The TPU hosts: the two of slice-1, then the one of slice-2."""
    pools = (f"cloud.google.com/gke-nodepool=slice-{number}" for number in (1, 2))
    return [name_of(host) for pool in pools for host in kube.list("nodes", labels=pool)]


@pytest.fixture(scope="session")
def release(kube, figures):
    """The cache that one `helm install` gives: host paths, and three stable nodes."""
    repository, _, tag = images.built().rpartition(":")
    values = ("--values", VALUES, "--set", f"image.repository={repository},image.tag={tag}")
    helm("version")  # Its installation is not to be timed.
    start = time.monotonic()
    helm("install", RELEASE, CHART, "--create-namespace", *values, enter=kube.enter)
    kube("wait", "-n", NAMESPACE, "--for=condition=Ready", "tcc/cache", "--timeout=3m")
    figures["from helm install to Ready"] = f"{time.monotonic() - start:.1f} s"
    return Cache(kube, NAMESPACE)


@pytest.fixture(scope="session")
def autopilot(kube, release):
    """The Autopilot example, in a namespace that enforces the restricted standard."""
    kube.apply(kube.namespace("autopilot", RESTRICTED), *map(on_our_disk, example("autopilot")))
    return Cache(kube, "autopilot").ready()


@pytest.fixture(scope="session")
def everywhere(kube, release):
    """A cache with no stable nodes, on host paths, on every TPU host."""
    return _without_stable_nodes(kube, "everywhere", {})


@pytest.fixture(scope="session")
def one_slice(kube, release, hosts):
    """A cache with no stable nodes, in EmptyDir mode, on slice-1 alone."""
    kube("label", "nodes", *hosts[:2], "e2e=one-slice")
    own = {"storage": "EmptyDir", "nodeSelector": {"e2e": "one-slice"}}
    return _without_stable_nodes(kube, "one-slice", own)


def _without_stable_nodes(kube, namespace, hosts):
    Team.create(kube, namespace)
    hosts = hosts | {"tolerations": [{"key": HELD, "operator": "Exists"}]}
    spec = {"hosts": hosts, "stableNodes": {"replicas": 0}, "workers": [{"injectPackage": True}]}
    return Cache(kube, namespace).apply(spec).ready()


@pytest.fixture(scope="session")
def training(kube, release):
    """Writers of the release's cache, in another namespace."""
    team = Team.create(kube, "training", {"team": "training"})
    release.admits(team.namespace)
    return team


@pytest.fixture(scope="session")
def research(kube, autopilot):
    """Writers of the Autopilot cache, in another restricted namespace."""
    team = Team.create(kube, "research", {"team": "research"} | RESTRICTED)
    autopilot.admits(team.namespace)
    return team


@pytest.fixture(scope="session")
def first_training(training):
    """The pods of the example Job's first run."""
    return training.train()


@pytest.fixture(scope="module", autouse=True)
def _no_workers_left(pytestconfig):
    yield
    if kube := pytestconfig.stash.get(KUBE, None):
        kube("delete", "pods,jobs,deployments", "-A", "-l", "e2e=worker", "--wait=false")
