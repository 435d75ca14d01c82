"""The operator puts things right, writes nothing else, and is not needed for the cache to serve."""

from e2e import operator_pods
from e2e.caches import owned_by
from e2e.chart import NAMESPACE
from e2e.kube import keeps, name_of, until
from e2e.workers import STEADY_WORKER


def test_a_deleted_child_is_made_again(kube, release, training, hosts):
    before = owned_by(kube, release.uid)
    doomed = [
        f"{NAMESPACE}/services/cache-local",
        f"{NAMESPACE}/networkpolicies/cache-nodes",
        f"{NAMESPACE}/poddisruptionbudgets/cache-stable",
        f"{NAMESPACE}/secrets/cache-nodes",
        f"{training.namespace}/secrets/tpucache.{NAMESPACE}.cache",
    ]

    for child in doomed:
        namespace, _, what = child.partition("/")
        kube("delete", "-n", namespace, what)

    until(lambda: owned_by(kube, release.uid).keys() >= set(doomed), "all are back")
    assert owned_by(kube, release.uid)[doomed[-1]]["data"] == before[doomed[-1]]["data"]
    (worker,) = training.start(hosts[0])
    worker.put("after-repair", b"value")


def test_an_edited_child_is_put_right_without_restarting_a_node(kube, release):
    pods = {pod["metadata"]["uid"] for pod in release.ready().pods()}
    budget = ("poddisruptionbudgets", NAMESPACE, "cache-stable")
    until(lambda: kube.get(*budget)["spec"]["maxUnavailable"] == 1, "all has its copies")
    edits = {
        ("services", "cache-local"): {"internalTrafficPolicy": "Cluster"},
        ("poddisruptionbudgets", "cache-stable"): {"maxUnavailable": 3},
        ("daemonsets", "cache-hosts"): {"template": {"spec": {"enableServiceLinks": True}}},
    }

    def specs():
        return [kube.get(plural, NAMESPACE, name)["spec"] for plural, name in edits]

    before = specs()
    for ((plural, name), edit), spec in zip(edits.items(), before, strict=True):
        assert spec | edit != spec
        kube.patch(NAMESPACE, f"{plural}/{name}", {"spec": edit})

    until(lambda: specs() == before, "the edits are undone")
    until(lambda: "Repaired" in release.events(), "an event tells of it")
    assert {pod["metadata"]["uid"] for pod in release.ready().pods()} == pods


def test_what_another_controller_has_added_to_a_child_stays(kube, release):
    def ports():
        return len(kube.get("services", NAMESPACE, "cache-stable")["spec"]["ports"])

    before, patch = ports(), ("patch", "-n", NAMESPACE, "service/cache-stable", "-p")
    kube(*patch, '{"spec": {"ports": [{"name": "mesh", "port": 15020}]}}')

    keeps(lambda: ports() == before + 1, "the port stays", 3)


def test_a_reconcile_that_finds_nothing_to_change_writes_nothing(kube, release):
    leader = operator_pods.leader(kube)

    def count(name):
        return operator_pods.metric(kube, leader, f"{name}_total")

    def versions():
        children = owned_by(kube, release.uid).values()
        return [child["metadata"]["resourceVersion"] for child in children]

    def reconciles_without_a_write():
        writes, before, reconciles = count("writes"), versions(), count("reconciles")
        for turn in range(3):
            kube("annotate", "--overwrite", "-n", NAMESPACE, "tcc/cache", f"poke={turn}")
        until(lambda: count("reconciles") >= reconciles + 3, "it has reconciled")
        return (count("writes"), versions()) == (writes, before)

    # The earlier tests' traffic may still be on its way into a status.
    until(reconciles_without_a_write, "it reconciles without a write", timeout=40)


def test_the_operator_needs_under_30_mb(kube, machines, release, autopilot, figures):
    peak = operator_pods.peak_memory(machines, operator_pods.leader(kube))

    figures["the leading operator's peak resident memory"] = f"{peak / 1e6:.1f} MB"
    assert peak < 30e6


def test_the_other_replica_takes_over_from_a_leader_that_is_stopped(kube, release):
    old = name_of(operator_pods.leader(kube))

    kube("delete", "-n", NAMESPACE, "pod", old)

    new = name_of(operator_pods.leader(kube))
    lease = kube.get("leases", NAMESPACE, operator_pods.NAME)
    assert lease["spec"]["holderIdentity"] == new != old


def test_with_the_operator_stopped_the_cache_serves_and_pods_still_start(
    kube, release, training, hosts
):
    (writer,) = training.start(hosts[0], command=STEADY_WORKER)
    (reader,) = training.start(hosts[2])
    (node,) = [pod for pod in release.pods("host") if pod["spec"]["nodeName"] == hosts[2]]

    operator_pods.scale(kube, 0)
    try:
        (latecomer,) = training.start(hosts[1])
        assert latecomer.variable("TPUCACHE_ADDR") is None

        kube("delete", "-n", NAMESPACE, "pod", name_of(node))
        until(lambda: hosts[2] in release.hosts(), "a cache node has started too")
        writer.put("unattended", b"value")
        until(lambda: reader.status()["name"] == hosts[2], "the reader uses the new node")
        assert reader.get("unattended") == b"value"
        assert "stored" in writer.log() and "alone" not in writer.log()
    finally:
        operator_pods.scale(kube, 2)
    release.ready()
