"""The machines under Kubernetes: the cluster that cluster/ runs, or a contributor's kind cluster.

Either has one ordinary machine, then two TPU hosts in the pool slice-1 and one in slice-2.
"""

import shutil
from pathlib import Path

import outside
from e2e.kube import run

SCRIPT = Path(__file__).parent / "cluster/cluster"
# Every machine sees this folder as /opt/shared.
SHARED = outside.TOOLS / "cluster/shared"


def share(source: Path, name: str) -> None:
    """Makes a folder appear on every machine, as /opt/shared/NAME."""
    shutil.rmtree(SHARED / name, ignore_errors=True)
    SHARED.mkdir(parents=True, exist_ok=True)
    run("cp", "--archive", "--link", source, SHARED / name)


class LocalMachines:
    enter = (str(SCRIPT), "run")

    def up(self) -> None:
        run(SCRIPT, "down")
        run(SCRIPT, "up", "4")

    def down(self) -> None:
        run(SCRIPT, "down")

    def load(self, archive: Path) -> None:
        run(SCRIPT, "load", archive)

    def shell(self, host: str, script: str) -> str:
        return run(SCRIPT, "node", "exec", host, "sh", "-c", script).text

    def switch(self, action: str, *hosts: str) -> None:
        """Does one of start, kill, wipe, unplug and plug to hosts."""
        run(SCRIPT, "node", action, *hosts)


class KindMachines:
    """A cluster made from kind.yaml, which its owner also deletes."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.enter = ("env", f"KUBECONFIG={outside.TOOLS / 'kind.conf'}")

    def up(self) -> None:
        run(*self.enter, "kind", "export", "kubeconfig", "--name", self._name)
        kubectl = (*self.enter, "kubectl")
        tpu = ("--selector", "cloud.google.com/gke-tpu-accelerator")
        run(*kubectl, "taint", "--overwrite", "nodes", *tpu, "google.com/tpu=present:NoSchedule")
        chips = '{"status": {"capacity": {"google.com/tpu": "4"}}}'
        for host in run(*kubectl, "get", "nodes", *tpu, "-o", "name").text.split():
            run(*kubectl, "patch", host, "--subresource", "status", "--patch", chips)

    def down(self) -> None:
        pass

    def load(self, archive: Path) -> None:
        run("kind", "load", "image-archive", "--name", self._name, archive)

    def shell(self, host: str, script: str) -> str:
        return run("docker", "exec", host, "sh", "-c", script).text
