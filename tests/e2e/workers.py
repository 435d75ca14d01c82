"""Pods that use a cache: idle ones to run commands in, and the examples' JAX programs."""

import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e2e import images
from e2e.chart import example
from e2e.kube import Kube, Object, is_ready, name_of, until
from harness import Outcome

OPT_IN = {"tpucache.dev/cache": "cache"}
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
# The taint with which a test keeps a cache's nodes off a host, and lets workers on.
HELD = "e2e.tpucache.dev/held"
STEADY_WORKER = ["python", "-uc", (Path(__file__).parent / "steady_worker.py").read_text()]

_numbers = itertools.count(1)


@dataclass(frozen=True)
class Worker:
    kube: Kube
    namespace: str
    name: str

    @property
    def pod(self) -> Object:
        return self.kube.get("pods", self.namespace, self.name)

    def run(self, *command: str, **options: Any) -> Outcome:
        target = ("-n", self.namespace, self.name, "-c", "worker")
        return self.kube("exec", "-i", *target, "--", *command, **options)

    def put(self, key: str, value: bytes, **options: Any) -> Outcome:
        return self.run("tpucache", "put", key, "-", stdin=value, **options)

    def get(self, key: str) -> bytes | None:
        outcome = self.run("tpucache", "get", key, "-o", "-", expect=None)
        assert outcome.code == 0 or (outcome.code == 1 and key in outcome.stderr), outcome.stderr
        return outcome.stdout if outcome.code == 0 else None

    def status(self) -> Object:
        """The status of the node that this worker talks to."""
        return self.run("tpucache", "status", "--json").json()

    def whereabouts(self) -> tuple[str, str] | None:
        """The name and the failure domain of the node that answers, if one does."""
        outcome = self.run("tpucache", "status", "--json", expect=None)
        status = outcome.json() if outcome.code == 0 else {"nodes": []}
        own = (node for node in status["nodes"] if node["name"] == status["name"])
        return next(((node["name"], node["failure_domain"]) for node in own), None)

    def variable(self, name: str) -> str | None:
        variables = self.pod["spec"]["containers"][0].get("env", [])
        return next((each["value"] for each in variables if each["name"] == name), None)

    def log(self) -> str:
        return self.kube.log(self.pod)


@dataclass(frozen=True)
class Team:
    """A namespace of workers."""

    kube: Kube
    namespace: str

    @classmethod
    def create(cls, kube: Kube, namespace: str, labels: dict[str, str] | None = None) -> "Team":
        """Python comes through a claim, since a restricted namespace allows no hostPath."""
        size = {"storage": "1Gi"}
        terms = {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}
        volume = terms | {"capacity": size, "hostPath": {"path": "/opt/shared"}}
        claim = terms | {"resources": {"requests": size}, "volumeName": f"shared-{namespace}"}
        kube.apply(
            kube.namespace(namespace, labels),
            resource("PersistentVolume", f"shared-{namespace}", spec=volume),
            resource("PersistentVolumeClaim", "shared", spec=claim),
        )
        return cls(kube, namespace)

    def start(
        self,
        *hosts: str,
        labels: dict[str, str] = OPT_IN,
        spec: Object | None = None,
        **container: Any,
    ) -> list[Worker]:
        """Starts a pod on each host, and waits until all run. By default they sleep."""
        pods = [self.pod(host, labels, spec, **container) for host in hosts]
        self.kube.apply(self.namespace, *pods)
        workers = [Worker(self.kube, self.namespace, name_of(pod)) for pod in pods]
        until(lambda: all(is_ready(worker.pod) for worker in workers), "the workers run")
        return workers

    @staticmethod
    def pod(
        host: str, labels: dict[str, str] = OPT_IN, spec: Object | None = None, **container: Any
    ) -> Object:
        main = {"name": "worker", "command": ["sleep", "3600"]} | container
        own = {"containers": [main], "nodeSelector": {"kubernetes.io/hostname": host}}
        pod = resource("Pod", f"worker-{next(_numbers)}", spec=_adapted(own | (spec or {})))
        pod["metadata"]["labels"] = labels | {"e2e": "worker"}
        return pod

    def try_pod(self, pod: Object, **options: Any) -> Outcome:
        """What the API server would make of the pod."""
        create = ("create", "-n", self.namespace, "--dry-run=server", "-o", "json", "-f", "-")
        return self.kube(*create, stdin=json.dumps(pod).encode(), **options)

    def apply_example(self, name: str, **changes: Any) -> None:
        """Applies an example's workload on slice-1, with the tests' image for the user's."""
        *others, workload = example(name)
        workload["metadata"]["labels"] = {"e2e": "worker"}
        pod = workload["spec"]["template"]["spec"]
        pod["nodeSelector"]["cloud.google.com/gke-tpu-topology"] = "2x4"
        pod["nodeSelector"]["cloud.google.com/gke-nodepool"] = "slice-1"
        workload["spec"]["template"]["spec"] = _adapted(pod | changes)
        self.kube.apply(self.namespace, *others, workload)

    def train(self, **changes: Any) -> list[Object]:
        """Runs the example Job to its end, and returns its pods, each with its "log"."""
        self.apply_example("jax-job", **changes)

        def ended() -> list[Object] | None:
            pods = self.kube.list("pods", self.namespace, "job-name=train")
            phases = [pod["status"]["phase"] for pod in pods]
            assert "Failed" not in phases, "the job failed"
            return pods if phases == ["Succeeded"] * 2 else None

        pods = [pod | {"log": self.kube.log(pod)} for pod in until(ended, "the job has ended")]
        self.kube("delete", "-n", self.namespace, "job", "train", "--cascade=foreground")
        return pods


def resource(kind: str, name: str, **fields: Any) -> Object:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def outcomes(program: str, *logs: str) -> list[str]:
    """What the plugin says became of a program in these logs: compiled, waited or hit."""
    return sorted(re.findall(rf"tpucache: {program}: (\w+),", "\n".join(logs)))


def _adapted(pod: Object) -> Object:
    """Gives a pod the workers' image and Python, and makes it fit for a restricted namespace."""
    (container,) = pod["containers"]
    python = {"name": "shared", "mountPath": "/opt/shared", "readOnly": True}
    container = container | {
        "image": images.WORKER,
        "volumeMounts": [*container.get("volumeMounts", []), python],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    claim = {"name": "shared", "persistentVolumeClaim": {"claimName": "shared", "readOnly": True}}
    return pod | {
        "containers": [container],
        "volumes": [*pod.get("volumes", []), claim],
        "tolerations": [
            *pod.get("tolerations", [{"key": "google.com/tpu", "operator": "Exists"}]),
            {"key": HELD, "operator": "Exists"},
        ],
        "securityContext": {
            "runAsUser": 1000,
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "terminationGracePeriodSeconds": 0,
    }
