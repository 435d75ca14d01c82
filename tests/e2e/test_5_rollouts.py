"""Rollouts replace every node under a writing worker, keep the quorum, and lose nothing."""

import re
from contextlib import contextmanager

import pytest

from e2e import images
from e2e.chart import CHART, RELEASE, helm
from e2e.kube import condition, is_ready, until
from e2e.workers import STEADY_WORKER, Team
from harness import in_parallel

NEXT = "docker.io/library/tpucache:next"

READ_BACK = """
import sys, tpucache
cache = tpucache.Client()
print(*(key for key in sys.stdin.read().split() if cache.get(key) != key.encode() * 1000))
"""


@pytest.fixture(scope="module")
def writers(kube, hosts, release, training, autopilot, research, one_slice):
    """A worker for each cache. The last two caches lose a node's data with its pod."""
    teams = {release: training, autopilot: research, one_slice: Team(kube, one_slice.namespace)}
    started = in_parallel(lambda team: team.start(hosts[0], command=STEADY_WORKER), teams.values())
    return {cache: writer for cache, (writer,) in zip(teams, started, strict=True)}


@contextmanager
def rolls_through(writers, components):
    """The block sets off a rollout of these components of each cache."""
    for writer in writers.values():
        until(lambda writer=writer: "stored" in writer.log(), "the worker writes")
    epochs = {cache: cache.ready().status["epoch"] for cache in writers}
    old = {pod["metadata"]["uid"] for cache in writers for pod in cache.pods()}

    yield

    def unfinished():
        """The UIDs of the pods that are old or not ready."""
        for cache in writers:
            quorum = condition(cache.resource(), "Quorum")
            assert quorum["status"] == "True", f"{cache.namespace}: {quorum}"
        pods = [pod for cache in writers for pod in cache.pods(components[cache])]
        done = {pod["metadata"]["uid"] for pod in pods if is_ready(pod)} - old
        return {pod["metadata"]["uid"] for pod in pods} - done

    # The time limit is for each step, since a whole rollout takes as long as the machine is busy.
    try:
        while left := unfinished():
            until(lambda left=left: unfinished() != left, "another pod is replaced")
    except TimeoutError as error:
        states = {each.namespace: condition(each.resource(), "Ready") for each in writers}
        pytest.fail(f"{error}: { {name: ready['message'] for name, ready in states.items()} }")

    for cache, writer in writers.items():
        assert cache.ready().status["epoch"] == epochs[cache], f"{cache.namespace} was recovered"
        log = writer.log()
        alone = re.findall("alone .*", log)
        assert not alone, f"{cache.namespace} failed {len(alone)} puts, first: {alone[0]}"
        stored = " ".join(re.findall("stored (.*)", log))
        lost = writer.run("python", "-c", READ_BACK, stdin=stored.encode()).text.split()
        assert not lost, f"{cache.namespace} lost {len(lost)} programs, first {lost[0]}"


def test_a_change_to_the_spec_rolls_through(release, autopilot, one_slice, writers):
    more = {"resources": {"requests": {"memory": "200Mi"}}}

    # In both of the EmptyDir caches, it is the voters that are replaced.
    with rolls_through(writers, {release: "host", autopilot: "stable", one_slice: "host"}):
        release.change({"hosts": more})
        autopilot.change({"stableNodes": more})
        one_slice.change({"hosts": {"capacity": "2Gi"}})

    for pod in release.pods("host") + autopilot.pods("stable"):
        assert pod["spec"]["containers"][0]["resources"]["requests"]["memory"] == "200Mi"
    assert writers[one_slice].status()["capacity"] == 2 << 30


def test_a_helm_upgrade_to_a_new_image_rolls_through(kube, machines, scratch, release, writers):
    machines.load(images.renamed(NEXT, scratch))
    repository, _, tag = NEXT.rpartition(":")
    image = f"image.repository={repository},image.tag={tag}"
    uid = release.uid

    with rolls_through(writers, dict.fromkeys(writers, "host,stable")):
        values = ("--reuse-values", "--set", image, "--set", "cache.spec.timeToLive=7d")
        helm("upgrade", RELEASE, CHART, *values, enter=kube.enter)

    assert (release.uid, release.resource()["spec"]["timeToLive"]) == (uid, "7d")
    for cache in writers:
        assert {pod["spec"]["containers"][0]["image"] for pod in cache.pods()} == {NEXT}
