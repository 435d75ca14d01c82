"""Hosts are cut off, powered off, deleted and added. Three caches live through each event at once.

`release` has stable nodes. Of the two without, `everywhere` loses most of its hosts with slice-1,
and `one_slice` all of them. Each class is one event, and they build on each other.
"""

import time
from collections import Counter, namedtuple

import pytest

from e2e.caches import Cache, owned_by
from e2e.kube import is_ready, keeps, name_of, until
from e2e.workers import HELD, Team, outcomes
from harness import in_parallel

pytestmark = pytest.mark.power

SLICE, SURVIVOR, NEWCOMER = ("n2", "n3"), "n4", "n5"
POOL = "cloud.google.com/gke-nodepool"

Before = namedtuple("Before", "epochs events")
Outage = namedtuple("Outage", "epochs early_workers started")


def worker_of(cache, host):
    (worker,) = Team(cache.kube, cache.namespace).start(host)
    return worker


def has_no_new_fault(cache):
    """Stable nodes have only one machine to run on."""
    has_stable_nodes = cache.resource()["spec"]["stableNodes"]["replicas"]
    expected = ("True", "VotersShareMachine") if has_stable_nodes else ("False", "AsExpected")
    cache.reports("Degraded", *expected)


def recovers(cache, epoch):
    until(lambda: cache.status.get("epoch", epoch) != epoch, f"{cache.namespace} has a new epoch")
    cache.ready()
    until(lambda: "Recovered" in cache.events(), "an event tells of it")


@pytest.fixture(scope="module")
def survivor(everywhere):
    """A worker of `everywhere` on the host that stays, whose node holds the key "kept"."""
    until(lambda: sorted(everywhere.status["voters"]) == [*SLICE, SURVIVOR], "all three vote")
    worker = worker_of(everywhere, SURVIVOR)
    worker.put("kept", b"value")
    return worker


class TestASliceIsCutOff:
    def test_no_cache_recovers_and_all_goes_on_afterwards(
        self, kube, machines, release, everywhere, one_slice, survivor
    ):
        caches = (release, everywhere, one_slice)
        epochs = [cache.ready().status["epoch"] for cache in caches]
        inside = worker_of(one_slice, SLICE[0])
        inside.put("inside", b"value")

        def same_epochs():
            return [cache.status["epoch"] for cache in caches] == epochs

        machines.switch("unplug", *SLICE)
        try:
            until(lambda: not any(is_ready(kube.get("nodes", None, h)) for h in SLICE), "NotReady")
            everywhere.reports("Quorum", "False", "VotersUnreachable")
            one_slice.reports("Quorum", "False", "VotersUnreachable")
            release.reports("Quorum", "True", "LeaderElected")
            until(lambda: release.ready().status["desiredNodes"] == 4, "dead hosts do not count")
            assert survivor.get("kept") == b"value"
            keeps(same_epochs, "no cache has recovered", 15)
        finally:
            machines.switch("plug", *SLICE)

        for cache in caches:
            has_no_new_fault(cache)
            assert "Recovered" not in cache.ready().events()
        assert same_epochs()
        survivor.put("after-the-cut", b"value")
        read = ("tpucache", "get", "inside", "-o", "-")
        until(lambda: inside.run(*read, expect=None).text == "value", "the Services route again")


@pytest.fixture(scope="class")
def outage(kube, machines, release, training, first_training, everywhere, one_slice, survivor):
    """The slice is back, but a taint keeps the release's nodes off it, as a slow pull would."""
    epochs = {cache: cache.ready().status["epoch"] for cache in (release, everywhere, one_slice)}
    on_the_slice = f"--field-selector=spec.nodeName!={SURVIVOR}"
    kube("delete", "pods", "-A", "-l", "e2e=worker", on_the_slice)
    machines.switch("wipe", *SLICE)
    lost = [name_of(pod) for pod in release.pods() if pod["spec"]["nodeName"] in SLICE]
    kube("taint", "nodes", *SLICE, f"{HELD}:NoExecute")
    kube("delete", "-n", release.namespace, "--force", "--ignore-not-found", "pods", *lost)
    machines.switch("start", *SLICE)
    early = training.start(*SLICE)
    return Outage(epochs, early, time.monotonic())


class TestASliceReturnsEmpty:
    def test_a_job_that_starts_before_its_cache_nodes_compiles_nothing(
        self, outage, release, training
    ):
        logs = [pod["log"] for pod in training.train()]

        assert release.hosts() == [SURVIVOR]
        assert outcomes("jit_train_step", *logs) == ["hit", "hit"]
        assert all(" 0 waited, 0 compiled" in log for log in logs)

    def test_a_cache_that_lost_most_hosts_recovers_with_what_is_left(
        self, outage, everywhere, survivor
    ):
        recovers(everywhere, outage.epochs[everywhere])

        returned = worker_of(everywhere, SLICE[0])
        assert returned.get("kept") == b"value"
        returned.put("after-most", b"value")
        assert survivor.get("after-most") == b"value"

    def test_a_cache_that_lost_all_hosts_starts_anew(self, outage, one_slice):
        recovers(one_slice, outage.epochs[one_slice])

        here, there = Team(one_slice.kube, one_slice.namespace).start(*SLICE)
        here.put("after-all", b"value")
        assert there.get("after-all") == b"value"

    def test_workers_move_to_their_own_nodes_when_those_come_a_minute_later(
        self, kube, outage, release
    ):
        epochs, early, started = outage
        rest_of_the_minute = started + 60 - time.monotonic()
        keeps(lambda: release.hosts() == [SURVIVOR], "the nodes are held back", rest_of_the_minute)
        assert all(worker.status()["name"].startswith("cache-stable-") for worker in early)
        (program,) = early[0].run("tpucache", "ls", "--json", "jit_train_step").json()
        assert (value := early[0].get(program["key"]))

        kube("taint", "nodes", *SLICE, f"{HELD}-")

        until(lambda: release.hosts() == [*SLICE, SURVIVOR], "the nodes are back")
        for worker, host in zip(early, SLICE, strict=True):
            until(lambda w=worker, host=host: w.status()["name"] == host, "it uses its own node")
            assert worker.get(program["key"]) == value
        assert release.ready().status["epoch"] == epochs[release]


@pytest.fixture(scope="class")
def deletion(kube, machines, release, everywhere, one_slice, survivor):
    """The slice and its Nodes are gone. Gives each cache's epoch and events from before."""
    until(lambda: sorted(everywhere.status["voters"]) == [*SLICE, SURVIVOR], "all three vote")
    epochs = {cache: cache.ready().status["epoch"] for cache in (release, everywhere, one_slice)}
    events = {cache: Counter(cache.events()) for cache in epochs}
    machines.switch("wipe", *SLICE)
    kube("delete", "nodes", *SLICE)
    return Before(epochs, events)


class TestASliceIsDeletedAndAHostAdded:
    def test_the_last_host_carries_on_alone(self, deletion, everywhere, survivor):
        recovers(everywhere, deletion.epochs[everywhere])

        assert everywhere.status["voters"] == [SURVIVOR]
        assert survivor.get("kept") == b"value"
        survivor.put("alone", b"value")

    def test_a_cache_whose_pool_is_gone_is_not_in_error(self, deletion, release, one_slice):
        one_slice.reports("Ready", "True", "ScaledToZero")

        for cache in (one_slice, release.ready()):
            has_no_new_fault(cache)
            assert "PodsMissing" not in Counter(cache.events()) - deletion.events[cache]

    def test_a_host_that_is_added_joins_every_cache_that_selects_it(
        self, kube, machines, deletion, release, training, everywhere, one_slice
    ):
        (old,) = training.start(SURVIVOR)
        old.put("before-the-newcomer", b"value")

        machines.switch("start", NEWCOMER)
        kube("label", "node", NEWCOMER, "e2e=one-slice")

        teams = (training, Team(kube, everywhere.namespace), Team(kube, one_slice.namespace))
        for cache in (release, everywhere, one_slice):
            until(lambda cache=cache: NEWCOMER in cache.hosts(), "the host has a node")
        workers = [worker for (worker,) in in_parallel(lambda team: team.start(NEWCOMER), teams)]
        # A pod that starts before the operator has listed its host is replaced once.
        pool = kube("get", "node", NEWCOMER, "-o", "json").json()["metadata"]["labels"][POOL]
        for worker in workers:
            until(lambda w=worker: w.whereabouts() == (NEWCOMER, pool), "its node is in its pool")
        assert workers[0].get("before-the-newcomer") == b"value"
        assert workers[1].get("kept") == b"value"
        recovers(one_slice, deletion.epochs[one_slice])
        workers[2].put("revived", b"value")
        assert release.ready().status["epoch"] == deletion.epochs[release]

    def test_a_cache_is_deleted_with_a_host_down_and_its_successor_adopts_nothing(
        self, kube, machines, release, everywhere, one_slice
    ):
        one_slice.delete()
        uid, spec = everywhere.uid, everywhere.resource()["spec"]
        folders = f"ls -d {everywhere.host_folder}/* {release.host_folder}/* || true"
        assert uid in machines.shell(SURVIVOR, folders) and uid in machines.shell(NEWCOMER, folders)
        machines.switch("kill", NEWCOMER)

        everywhere.delete()

        until(lambda: not everywhere.resource() and not owned_by(kube, uid), "all is gone")
        left = machines.shell(SURVIVOR, folders)
        assert everywhere.host_folder not in left and release.uid in left

        machines.switch("start", NEWCOMER)
        assert uid in machines.shell(NEWCOMER, folders)
        successor = Cache(kube, everywhere.namespace).apply(spec).ready()
        worker = worker_of(successor, NEWCOMER)
        assert worker.get("kept") is None
        status = worker.status()
        assert (status["name"], status["entries"], status["blobs"]) == (NEWCOMER, 0, 0)
