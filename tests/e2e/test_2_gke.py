"""What GKE does to a cache: it taints the hosts, and drains the stable nodes' machines."""

from e2e.caches import NO_HOSTS, Cache
from e2e.kube import keeps
from e2e.workers import Team

TAINTS = [
    f"cloud.google.com/{name}=true:NoSchedule"
    for name in ("gke-queued", "gke-spot", "gke-flex-start", "compute-class")
]
TOLERATES_TPUS = {"tolerations": [{"key": "google.com/tpu", "operator": "Exists"}]}

FILL = """
import os, tpucache
for number in range(40):
    assert tpucache.Client().put(str(number), os.urandom(1 << 20)).durable
"""
COUNT = "import tpucache; print(sum(bool(tpucache.Client().get(str(n))) for n in range(40)))"


def test_nodes_run_whatever_the_taints_unless_told_otherwise_and_a_pause_holds(
    kube, release, hosts
):
    own = {"storage": "EmptyDir", "defaultTolerations": False, **TOLERATES_TPUS}
    kube("taint", "node", hosts[2], *TAINTS)
    try:
        cache = Cache(kube, "tainted").apply({"hosts": own, "stableNodes": {"replicas": 0}})
        message = cache.reports("Ready", "False", "HostsTainted")
        assert hosts[2] in message and "cloud.google.com/" in message
        old = {pod["metadata"]["uid"] for pod in cache.pods()}

        cache.change({"paused": True, "hosts": {"defaultTolerations": True}})

        cache.reports("Ready", "False", "Paused")
        keeps(lambda: old <= {it["metadata"]["uid"] for it in cache.pods()}, "none is replaced", 3)
        cache.change({"paused": False})
        assert cache.ready().hosts() == sorted(hosts)
    finally:
        kube("taint", "node", hosts[2], *(f"{taint}-" for taint in TAINTS))
    cache.delete()


def test_voters_on_one_machine_are_named(release):
    message = release.ready().reports("Degraded", "True", "VotersShareMachine")

    assert "cache-stable-0, cache-stable-1, cache-stable-2" in message


def test_draining_the_stable_machines_one_after_another_loses_nothing(kube, release, hosts):
    team = Team.create(kube, "drained")
    spec = {
        "hosts": NO_HOSTS | {"storage": "EmptyDir"},
        "stableNodes": TOLERATES_TPUS,
        "workers": [{"injectPackage": True}],
    }
    cache = Cache(kube, team.namespace).apply(spec).ready()
    (worker,) = team.start(hosts[0])
    worker.run("python", "-c", FILL)
    old, epoch = cache.pods(), cache.status["epoch"]
    only_these = f"--pod-selector=tpucache.dev/uid={cache.uid}"

    for machine in {pod["spec"]["nodeName"] for pod in old}:
        try:
            kube("drain", machine, only_these, "--delete-emptydir-data", "--timeout=100s")
        finally:
            kube("uncordon", machine)

    new = {pod["metadata"]["uid"] for pod in cache.ready().pods()}
    assert not new & {pod["metadata"]["uid"] for pod in old}
    assert (worker.run("python", "-c", COUNT).text, cache.status["epoch"]) == ("40\n", epoch)
    cache.delete()
