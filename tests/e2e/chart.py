"""The chart, and the plain manifest that is rendered from it. Run this to write the manifest."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

import outside
from e2e.kube import Object, run
from harness import REPOSITORY, Outcome

CHART = REPOSITORY / "charts/tpu-compilation-cache"
MANIFEST = REPOSITORY / "manifests/operator.yaml"
EXAMPLES = REPOSITORY / "examples"
RELEASE = NAMESPACE = "tpucache"

PREAMBLE = f"""\
# The CRD and the operator, for `kubectl apply`. `make manifest` renders this from the chart.
apiVersion: v1
kind: Namespace
metadata:
  name: {NAMESPACE}
"""


def helm_program() -> Path:
    return outside.conda("helm", "kubernetes-helm=4") / "bin/helm"


def helm(*arguments: str | Path, enter: Sequence[str] = (), **options: Any) -> Outcome:
    return run(*enter, helm_program(), "--namespace", NAMESPACE, *arguments, **options)


def render(*arguments: str) -> dict[str, Object]:
    """The chart's resources, by `Kind/name`."""
    resources = yaml.safe_load_all(helm("template", RELEASE, CHART, *arguments).text)
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in resources if each}


def plain_manifest() -> str:
    rendered = helm("template", RELEASE, CHART, "--no-hooks").text
    return PREAMBLE + re.sub(r"(?m)^# Source: .*\n", "", rendered)


def example(name: str) -> list[Object]:
    return list(yaml.safe_load_all((EXAMPLES / f"{name}.yaml").read_text()))


if __name__ == "__main__":
    MANIFEST.write_text(plain_manifest())
