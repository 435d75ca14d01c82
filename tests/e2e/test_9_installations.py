"""Installations of their own: one that is limited to some namespaces, and the last release's."""

import pytest

import outside
from e2e import images
from e2e.caches import Cache
from e2e.chart import CHART, MANIFEST, NAMESPACE, RELEASE, helm
from e2e.kube import is_ready, until
from e2e.workers import Team

RELEASED = "docker.io/library/tpucache:released"
ACCOUNT = f"system:serviceaccount:{NAMESPACE}:tpucache-operator"
# It prints a line for each read of one program.
READER = """
import time, tpucache
cache = tpucache.Client()
cache.put("kept", b"value")
while True:
    try:
        print("hit" if cache.get("kept") == b"value" else "failed: a miss")
    except tpucache.Error as error:
        print(f"failed: {error!r}")
    time.sleep(0.2)
"""


@pytest.fixture(autouse=True)
def _nothing_installed(kube):
    helm("uninstall", RELEASE, "--ignore-not-found", enter=kube.enter)
    kube("delete", "tcc", "--all", "--all-namespaces", expect=None)
    kube("delete", "--ignore-not-found", "-f", MANIFEST)


def values(image, team):
    repository, _, tag = image.rpartition(":")
    workers = (
        f'[{{"namespaceSelector":{{"matchLabels":{{"team":"{team}"}}}},"injectPackage":true}}]'
    )
    named = f"image.repository={repository},image.tag={tag}"
    return "--set", named, "--set-json", f"cache.spec.workers={workers}"


def test_an_operator_that_is_limited_to_namespaces_can_do_nothing_in_the_others(kube, hosts):
    inside, outside_it = (Team.create(kube, name, {"team": "few"}) for name in ("in", "out"))
    limit = ("--set", "operator.namespaces={in},cache.spec.hosts.keepFree=64Mi")

    install = ("install", RELEASE, CHART, "--create-namespace")
    helm(*install, *values(images.built(), "few"), *limit, enter=kube.enter)

    cache = Cache(kube, NAMESPACE).ready()
    (worker,) = inside.start(hosts[2])
    worker.put("limited", b"value")
    assert cache.worker_secret("out") is None
    assert "TPUCACHE" not in outside_it.try_pod(outside_it.pod(hosts[2])).text
    for where in ("--namespace=out", "--all-namespaces"):
        assert (
            kube("auth", "can-i", "list", "secrets", where, "--as", ACCOUNT, expect=1).text
            == "no\n"
        )
    assert "operator.namespaces" in Cache(kube, "out").apply({}).reports(
        "Ready", "False", "OutOfScope"
    )


@pytest.mark.slow
@pytest.mark.timeout(2400)  # The first run builds the release.
def test_the_released_chart_and_image_are_upgraded_under_a_worker_that_hits(
    kube, machines, scratch, hosts
):
    release = outside.release()
    machines.load(images.with_programs_of(release, RELEASED, scratch))
    team, chart = (
        Team.create(kube, "veterans", {"team": "veterans"}),
        release / "charts" / CHART.name,
    )
    helm(
        "install",
        RELEASE,
        chart,
        "--create-namespace",
        *values(RELEASED, "veterans"),
        enter=kube.enter,
    )
    cache = Cache(kube, NAMESPACE).ready()
    (worker,) = team.start(hosts[2], command=["python", "-uc", READER])
    until(lambda: "hit" in worker.log(), "the worker hits")
    epoch, room = cache.status["epoch"], ("--set", "cache.spec.hosts.keepFree=64Mi")

    upgrade = ("upgrade", RELEASE, CHART, "--reset-then-reuse-values")
    helm(*upgrade, *values(images.built(), "veterans"), *room, enter=kube.enter)

    def is_new(pod):
        return is_ready(pod) and pod["spec"]["containers"][0]["image"] == images.built()

    until(lambda: all(map(is_new, cache.pods())), "every node is new", timeout=400)
    assert cache.ready().status["epoch"] == epoch
    lines = len(worker.log().splitlines())
    until(lambda: len(worker.log().splitlines()) > lines + 5, "the worker goes on")
    assert [line for line in worker.log().splitlines() if line.startswith("failed")] == []
    worker.put("with-its-old-package", b"value")
