"""Talks to Kubernetes: kubectl for what a user would do, and its proxy for frequent reads."""

import functools
import json
import socket
import subprocess
from collections.abc import Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import harness
from harness import Outcome, Process

Object = dict[str, Any]

until = functools.partial(harness.wait_until, timeout=120, poll=0.4)
keeps = functools.partial(harness.keeps, poll=0.4)

GROUPS = {
    "daemonsets": "apis/apps/v1",
    "statefulsets": "apis/apps/v1",
    "deployments": "apis/apps/v1",
    "jobs": "apis/batch/v1",
    "leases": "apis/coordination.k8s.io/v1",
    "networkpolicies": "apis/networking.k8s.io/v1",
    "poddisruptionbudgets": "apis/policy/v1",
    "tpucompilationcaches": "apis/tpucache.dev/v1alpha1",
}


def run(*command: str | Path, stdin: bytes = b"", expect: int | None = 0) -> Outcome:
    """Runs a program, and fails unless it exits with `expect` (None: with anything)."""
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=280)
    outcome = Outcome(done.returncode, done.stdout, done.stderr.decode(errors="replace"))
    assert expect in (None, outcome.code), (
        f"`{' '.join(map(str, command))[-300:]}` exited with {outcome.code}:\n{outcome.stderr}"
    )
    return outcome


def name_of(resource: Object) -> str:
    return resource["metadata"]["name"]


def condition(resource: Object, kind: str) -> Object:
    """One of a resource's conditions, or an empty one."""
    conditions = resource.get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == kind), {})


def is_ready(resource: Object) -> bool:
    leaving = "deletionTimestamp" in resource["metadata"]
    return not leaving and condition(resource, "Ready").get("status") == "True"


class Kube:
    """`enter` is the command prefix under which kubectl and helm find the cluster."""

    def __init__(self, enter: Sequence[str], scratch: Path) -> None:
        self.enter = enter
        self._socket = scratch / "proxy.sock"
        proxy = [*enter, "kubectl", "proxy", "--unix-socket", self._socket]
        self._proxy = Process(proxy, scratch / "proxy.log")
        until(self._socket.exists, "kubectl's proxy listens")

    def close(self) -> None:
        self._proxy.kill()

    def __call__(self, *arguments: str | Path, **options: Any) -> Outcome:
        return run(*self.enter, "kubectl", *arguments, **options)

    def apply(self, namespace: str, *resources: Object, **options: Any) -> Outcome:
        stream = "\n".join(map(json.dumps, resources)).encode()
        return self("apply", "-n", namespace, "-f", "-", stdin=stream, **options)

    def patch(self, namespace: str, what: str, changes: Object) -> None:
        self("patch", "-n", namespace, what, "--type", "merge", "-p", json.dumps(changes))

    def namespace(self, name: str, labels: dict[str, str] | None = None) -> str:
        metadata = {"name": name, "labels": labels or {}}
        self.apply(name, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        until(lambda: self.get("serviceaccounts", name, "default"), f"{name} can have pods")
        return name

    def get(self, plural: str, namespace: str | None, name: str) -> Object | None:
        body = self.read(f"{_path(plural, namespace)}/{name}")
        return json.loads(body) if body else None

    def list(self, plural: str, namespace: str | None = None, labels: str = "") -> list[Object]:
        body = self.read(f"{_path(plural, namespace)}?{urlencode({'labelSelector': labels})}")
        return json.loads(body)["items"] if body else []

    def log(self, pod: Object) -> str:
        path = _path("pods", pod["metadata"]["namespace"])
        return self.read(f"{path}/{name_of(pod)}/log") or ""

    def read(self, path: str) -> str | None:
        """What the API server has at a path, if anything."""
        connection = HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(60)
            connection.sock.connect(str(self._socket))
            connection.request("GET", path)
            with connection.getresponse() as response:
                body = response.read().decode()
        assert response.status in (200, 404), f"{path}: {body}"
        return body if response.status == 200 else None


def _path(plural: str, namespace: str | None) -> str:
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/{GROUPS.get(plural, 'api/v1')}{scope}/{plural}"
