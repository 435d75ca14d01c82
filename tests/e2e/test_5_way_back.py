"""Going back to a version whose nodes a cache would refuse is itself refused, and harms nothing."""

import re
import shutil

import pytest

from e2e import operator_pods
from e2e.chart import CHART, NAMESPACE, RELEASE, helm
from e2e.kube import name_of, until


@pytest.fixture
def older_chart(tmp_path):
    """The chart as a version of protocol 2 has it, with no part of the guard."""
    templates = shutil.copytree(CHART, tmp_path / "chart") / "templates"
    (templates / "downgrade.yaml").unlink()
    for name, pattern in {
        "operator.yaml": r" +tpucache.dev/protocol: .*\n",
        "rbac.yaml": ", validatingwebhookconfigurations",
        "hooks.yaml": r'.*"check-image".*\n',
        "crd.yaml": r"(?m)^ {14}protocol:\n( {16}.*\n)+",
    }.items():
        text, count = re.subn(pattern, "", (templates / name).read_text())
        assert count == 1, name
        (templates / name).write_text(text)
    return templates.parent


def test_going_back_past_a_committed_protocol_is_refused_and_stops_no_pod(
    kube, release, older_chart
):
    def change(*arguments, **options):
        return helm(*arguments, enter=kube.enter, **options)

    def pods():
        every = release.pods() + operator_pods.replicas(kube)
        return {(name_of(pod), pod["metadata"]["uid"]) for pod in every}

    deployment = kube.get("deployments", NAMESPACE, operator_pods.NAME)["metadata"]
    protocol = int(deployment["annotations"]["tpucache.dev/protocol"])
    assert release.ready().status["protocol"] == protocol
    before = pods()

    upgrade = change("upgrade", RELEASE, older_chart, "--reuse-values", expect=1)
    # By now Helm has restored the older CRD, RBAC rules and webhook for pods.
    until(lambda: "protocol" not in release.status, "the older CRD hides the protocol")
    older = change("status", RELEASE, "--output", "json").json()["version"]
    rollback = change("rollback", RELEASE, str(older), expect=1)

    for refusal in (upgrade.stderr, rollback.stderr):
        assert "speaks protocol 2," in refusal
        assert re.search(rf"committed to protocol {protocol}: .*{NAMESPACE}/cache", refusal)

    change("upgrade", RELEASE, CHART, "--reuse-values")

    until(lambda: release.status.get("protocol") == protocol, "the status has the protocol again")
    release.ready()
    assert pods() == before
