"""The webhook gets no pod refused, and changes nothing in how one is treated."""

import contextlib

import pytest

from e2e.chart import example
from e2e.kube import until
from e2e.workers import Team, resource

POLICIES = "admissionregistration.k8s.io/v1"


@pytest.fixture(scope="module")
def team(kube, release):
    """It is admitted with the package, and has no Pod Security label."""
    team = Team.create(kube, "admission", {"team": "training"})
    release.admits(team.namespace)
    return team


def variables(pod):
    return {it["name"]: it.get("value") for it in pod["spec"]["containers"][0].get("env", [])}


@contextlib.contextmanager
def forbidding(team, volume):
    """As Autopilot forbids host paths: by a rule that no label tells of."""
    pods = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["pods"],
    }
    here = {"matchLabels": {"kubernetes.io/metadata.name": team.namespace}}
    rule = {
        "matchConstraints": {"resourceRules": [pods], "namespaceSelector": here},
        "validations": [{"expression": f"object.spec.volumes.all(v, !has(v.{volume}))"}],
    }
    binding = {"policyName": volume.lower(), "validationActions": ["Deny"]}
    kinds = {"ValidatingAdmissionPolicy": rule, "ValidatingAdmissionPolicyBinding": binding}
    rules = [resource(it, volume.lower(), apiVersion=POLICIES, spec=kinds[it]) for it in kinds]
    team.kube.apply(team.namespace, *rules)
    offender = team.pod("any", labels={})
    source = {"path": "/tmp"} if volume == "hostPath" else {}
    offender["spec"]["volumes"].append({"name": "own", volume: source})
    try:
        until(lambda: "denied" in team.try_pod(offender, expect=None).stderr, "the rule holds")
        yield
    finally:
        team.kube("delete", ",".join(kinds), volume.lower())
        until(lambda: team.try_pod(offender, expect=None).code == 0, "the rule is gone")


def test_where_host_paths_are_refused_a_pod_uses_the_services(team, hosts):
    assert variables(team.try_pod(team.pod(hosts[0])).json())["TPUCACHE_ADDR"].startswith("unix:")

    with forbidding(team, "hostPath"):
        (worker,) = team.start(hosts[0])

    assert "unix:" not in worker.variable("TPUCACHE_ADDR")
    assert worker.status()["name"] == hosts[0]


def test_a_pod_that_would_be_refused_with_the_cache_starts_without_it(team, hosts):
    with forbidding(team, "emptyDir"):
        outcome = team.try_pod(team.pod(hosts[0]))

    assert "TPUCACHE_ADDR" not in variables(outcome.json())
    assert "would refuse it with the cache" in outcome.stderr


def test_a_pod_keeps_its_class_of_service_and_suits_its_limit_range(team, hosts):
    def admitted(**container):
        pod = team.try_pod(team.pod(hosts[0], **container)).json()
        assert pod["spec"]["initContainers"][0]["name"] == "tpucache-package"
        return pod["status"]["qosClass"]

    assert admitted() == "BestEffort"
    limits = {"limits": [{"type": "Container", "min": {"cpu": "100m", "memory": "200Mi"}}]}
    team.kube.apply(team.namespace, resource("LimitRange", "floor", spec=limits))
    try:
        assert admitted(resources={"limits": {"cpu": "2", "memory": "1Gi"}}) == "Guaranteed"
        assert admitted() == "Burstable"
    finally:
        team.kube("delete", "-n", team.namespace, "limitrange", "floor")


def test_all_pods_covers_those_that_claim_tpus(kube, release, hosts):
    team = Team.create(kube, "claimants", {"team": "platform"})
    release.admits(team.namespace)

    def gets_the_cache(kind, device_class):
        spec = {
            "devices": {"requests": [{"name": "all", "exactly": {"deviceClassName": device_class}}]}
        }
        spec = {"spec": spec} if kind.endswith("Template") else spec
        kube.apply(
            team.namespace, resource(kind, device_class, apiVersion="resource.k8s.io/v1", spec=spec)
        )
        claims = {"resourceClaims": [{"name": "devices", f"r{kind[1:]}Name": device_class}]}
        return "TPUCACHE_ADDR" in variables(team.try_pod(team.pod(hosts[0], {}, claims)).json())

    assert gets_the_cache("ResourceClaim", "tpu.google.com")
    assert gets_the_cache("ResourceClaimTemplate", "tpu.google.com")
    assert not gets_the_cache("ResourceClaimTemplate", "gpu.example.com")


def test_the_pods_of_the_jobset_and_the_leaderworkerset_examples_are_named_after_their_sets(team):
    """No package has their controllers, so the pods are made here, with the same labels."""
    (jobset,), (servers,) = example("maxtext-jobset"), example("vllm-leaderworkerset")
    group = servers["spec"]["leaderWorkerTemplate"]
    of_jobset = {
        "jobset.sigs.k8s.io/jobset-name": "maxtext",
        "batch.kubernetes.io/job-name": "maxtext-slice-0",
    }
    of_servers = {"leaderworkerset.sigs.k8s.io/name": "vllm"}

    for name, labels, template in (
        ("maxtext", of_jobset, jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]),
        ("vllm", of_servers, group["leaderTemplate"]),
        ("vllm", of_servers, group["workerTemplate"]),
    ):
        pod = resource("Pod", f"{name}-0", spec=template["spec"])
        pod["metadata"]["labels"] = template["metadata"]["labels"] | labels
        assert variables(team.try_pod(pod).json())["TPUCACHE_JOB"] == name


def test_a_pod_that_asks_to_skip_tracing_gets_a_code_version_only_with_a_digest(team, hosts):
    def admitted(image):
        pod = team.pod(hosts[0])
        pod["metadata"]["annotations"] = {"tpucache.dev/skip-tracing": "true"}
        pod["spec"]["containers"][0]["image"] = image
        outcome = team.try_pod(pod)
        return variables(outcome.json()), outcome.stderr

    pinned, no_warning = admitted(f"example.com/train@sha256:{'0' * 64}")
    tagged, warning = admitted("example.com/train:v1")

    assert "TPUCACHE_CODE_VERSION" in pinned and "tpucache" not in no_warning
    assert "TPUCACHE_CODE_VERSION" not in tagged and "named by a tag" in warning
