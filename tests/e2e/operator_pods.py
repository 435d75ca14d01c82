"""The operator's replicas: who leads, their metrics and their memory."""

import re

from e2e.chart import NAMESPACE
from e2e.kube import Kube, Object, is_ready, name_of, until

NAME = "tpucache-operator"


def replicas(kube: Kube) -> list[Object]:
    labels = f"app.kubernetes.io/name={NAME},app.kubernetes.io/component=controller"
    return kube.list("pods", NAMESPACE, labels)


def scale(kube: Kube, count: int) -> None:
    kube("scale", "-n", NAMESPACE, f"deployment/{NAME}", f"--replicas={count}")
    until(lambda: list(map(is_ready, replicas(kube))) == [True] * count, f"{count} replicas run")


def metric(kube: Kube, pod: Object, name: str) -> float:
    page = kube.read(f"/api/v1/namespaces/{NAMESPACE}/pods/{name_of(pod)}:8080/proxy/metrics")
    return float(re.search(rf"(?m)^tpucache_operator_{name} (\S+)$", page)[1])


def leader(kube: Kube) -> Object:
    def sole_leader() -> Object | None:
        leaders = [pod for pod in replicas(kube) if is_ready(pod) and metric(kube, pod, "leader")]
        assert len(leaders) <= 1, "two replicas lead"
        return leaders[0] if leaders else None

    return until(sole_leader, "a replica leads")


def peak_memory(machines, pod: Object) -> int:
    """The most bytes that the process has had resident, its mapped code included."""
    container = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    script = f"for f in $(grep -ls {container} /proc/[0-9]*/cgroup); do cat ${{f%/*}}/status; done"
    (peak,) = re.findall(r"VmHWM:\s+(\d+) kB", machines.shell(pod["spec"]["nodeName"], script))
    return int(peak) * 1024
