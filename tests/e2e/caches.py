"""A TpuCompilationCache, as its user and its operator's objects show it."""

from dataclasses import dataclass
from typing import Self

from e2e.kube import Kube, Object, condition, is_ready, name_of, until

NO_HOSTS = {"nodeSelector": {"cloud.google.com/gke-nodepool": "scaled-to-zero"}}
CHILDREN = (
    "configmaps",
    "daemonsets",
    "networkpolicies",
    "poddisruptionbudgets",
    "pods",
    "secrets",
    "services",
    "statefulsets",
)


def on_our_disk(resource: Object) -> Object:
    """The hosts share this machine's disk, which may well have less than a fifth free."""
    if resource["kind"] != "TpuCompilationCache":
        return resource
    hosts = {"keepFree": "64Mi"} | resource["spec"].get("hosts", {})
    return resource | {"spec": resource["spec"] | {"hosts": hosts}}


def cache_resource(spec: Object, name: str = "cache") -> Object:
    kind = {"apiVersion": "tpucache.dev/v1alpha1", "kind": "TpuCompilationCache"}
    return on_our_disk(kind | {"metadata": {"name": name}, "spec": spec})


@dataclass(frozen=True)
class Cache:
    kube: Kube
    namespace: str
    name: str = "cache"

    def apply(self, spec: Object) -> Self:
        self.kube.apply(self.kube.namespace(self.namespace), cache_resource(spec, self.name))
        return self

    def change(self, spec: Object) -> None:
        self.kube.patch(self.namespace, f"tcc/{self.name}", {"spec": spec})

    def delete(self) -> None:
        self.kube("delete", "-n", self.namespace, "tcc", self.name, "--wait=false")

    def resource(self) -> Object | None:
        return self.kube.get("tpucompilationcaches", self.namespace, self.name)

    @property
    def uid(self) -> str:
        return self.resource()["metadata"]["uid"]

    @property
    def status(self) -> Object:
        return self.resource().get("status", {})

    @property
    def host_folder(self) -> str:
        return f"/var/lib/tpucache/{self.namespace}.{self.name}"

    def reports(self, kind: str, status: str, reason: str) -> str:
        """Waits until a condition is so for the present spec, and returns its message."""

        def look() -> Object | None:
            resource = self.resource()
            found = condition(resource, kind)
            current = resource.get("status", {}).get("observedGeneration")
            wanted = (status, reason, resource["metadata"]["generation"])
            return found if (found.get("status"), found.get("reason"), current) == wanted else None

        return until(look, f"{self.namespace} has {kind}={status}, {reason}", timeout=240)[
            "message"
        ]

    def ready(self) -> Self:
        self.reports("Ready", "True", "Ready")
        return self

    def worker_secret(self, namespace: str) -> Object | None:
        return self.kube.get("secrets", namespace, f"tpucache.{self.namespace}.{self.name}")

    def admits(self, namespace: str) -> None:
        until(lambda: self.worker_secret(namespace), f"{namespace} has its token")

    def pods(self, component: str = "host,stable") -> list[Object]:
        labels = f"tpucache.dev/uid={self.uid},app.kubernetes.io/component in ({component})"
        return self.kube.list("pods", self.namespace, labels)

    def hosts(self) -> list[str]:
        """The hosts on which a node of the DaemonSet is ready."""
        return sorted(pod["spec"]["nodeName"] for pod in self.pods("host") if is_ready(pod))

    def events(self) -> list[str]:
        uid, events = self.uid, self.kube.list("events", self.namespace)
        return [event["reason"] for event in events if event["involvedObject"].get("uid") == uid]


def owned_by(kube: Kube, uid: str) -> dict[str, Object]:
    """All that a cache owns, in any namespace, by kind and name."""
    return {
        f"{child['metadata']['namespace']}/{plural}/{name_of(child)}": child
        for plural in CHILDREN
        for child in kube.list(plural, labels=f"tpucache.dev/uid={uid}")
    }
