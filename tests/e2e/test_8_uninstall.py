"""`helm uninstall`, and then an installation with kubectl alone."""

import re

from e2e import images, operator_pods
from e2e.caches import Cache, on_our_disk, owned_by
from e2e.chart import MANIFEST, NAMESPACE, RELEASE, example, helm
from e2e.kube import is_ready, until
from e2e.workers import STEADY_WORKER, Team
from harness import within

CRD = "crd/tpucompilationcaches.tpucache.dev"


def test_helm_uninstall_neither_hangs_nor_harms_a_running_worker(
    kube, machines, release, training, everywhere, hosts
):
    uid = release.uid
    (worker,) = training.start(hosts[2], command=STEADY_WORKER)
    (neighbour,) = Team(kube, everywhere.namespace).start(hosts[2])
    until(lambda: "stored" in worker.log(), "the worker writes")

    with within(120):
        helm("uninstall", RELEASE, enter=kube.enter)

    until(lambda: not owned_by(kube, uid) and not operator_pods.replicas(kube), "all is gone")
    assert release.resource() is None
    assert release.host_folder not in machines.shell(hosts[2], "ls -d /var/lib/tpucache/*")
    webhooks = ("mutatingwebhookconfigurations", "validatingwebhookconfigurations")
    for kind in (*webhooks, "clusterroles", "clusterrolebindings"):
        assert "tpucache" not in kube("get", kind, "-o", "name").text
    until(lambda: "alone" in worker.log(), "the worker goes on without the cache")
    assert is_ready(worker.pod)
    assert worker.pod["status"]["containerStatuses"][0]["restartCount"] == 0

    # A cache that is not the release's serves on, and can be deleted with no operator.
    neighbour.put("orphaned", b"value")
    kube("delete", CRD, "--timeout=60s")


def test_kubectl_apply_alone_gives_a_working_cache(kube, hosts):
    kube("delete", "--ignore-not-found", CRD, f"namespace/{NAMESPACE}")
    team = Team.create(kube, "plain")
    manifest = re.sub(r'"tpucache:[^"]+"', images.built(), MANIFEST.read_text())

    kube("apply", "-f", "-", stdin=manifest.encode())
    kube("wait", "--for=condition=Established", CRD)
    kube.apply(team.namespace, *map(on_our_disk, example("smallest")))

    cache = Cache(kube, team.namespace).ready()
    (worker,) = team.start(hosts[2])
    worker.put("plain", b"value")
    assert (worker.get("plain"), worker.status()["name"]) == (b"value", hosts[2])
    assert cache.status["readyNodes"] == len(cache.hosts()) + 3
