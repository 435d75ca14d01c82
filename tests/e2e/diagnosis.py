"""What a failed test shows of the cluster."""

from collections.abc import Iterator

from e2e.kube import Kube, name_of
from harness import in_parallel

LOG_LINES = 40


def describe(kube: Kube) -> Iterator[tuple[str, str]]:
    """Titled sections: the machines, caches and pods, the warnings, and each pod's last lines."""

    def show(*arguments: str) -> str:
        outcome = kube(*arguments, "--request-timeout=10s", expect=None)
        return outcome.text + outcome.stderr

    yield "pods", show("get", "nodes,pods", "-A", "-o", "wide")
    for cache in kube.list("tpucompilationcaches"):
        status = cache.get("status", {})
        conditions = status.pop("conditions", [])
        lines = [f"{c['type']}={c['status']} {c['reason']}: {c['message']}" for c in conditions]
        yield _title(cache), "\n".join([str(status), *lines])
    warnings = show("events", "-A", "--types=Warning").splitlines()
    yield "warnings", "\n".join(warnings[-LOG_LINES:])

    def last_lines(pod) -> tuple[str, str]:
        target = ("-n", pod["metadata"]["namespace"], name_of(pod))
        return _title(pod), show("logs", *target, "--all-containers", f"--tail={LOG_LINES}")

    yield from in_parallel(last_lines, kube.list("pods"), threads=8)


def _title(resource) -> str:
    return f"{resource['metadata']['namespace']}/{name_of(resource)}"
