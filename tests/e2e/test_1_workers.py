"""Workers use a cache: on host paths from the chart, and in EmptyDir mode under restrictions."""

import os
import re
from dataclasses import dataclass

import pytest
import yaml

from e2e.caches import Cache
from e2e.kube import is_ready, name_of, until
from e2e.workers import OPT_IN, RESTRICTED, Team, Worker, outcomes
from harness import MIB, REPOSITORY


@dataclass(frozen=True)
class Setting:
    mode: str
    cache: Cache
    team: Team
    # On the two slices.
    workers: list[Worker]


@pytest.fixture(scope="module", params=["HostPath", "EmptyDir"])
def setting(request, hosts):
    names = {"HostPath": ("release", "training"), "EmptyDir": ("autopilot", "research")}
    cache, team = map(request.getfixturevalue, names[request.param])
    return Setting(request.param, cache, team, team.start(hosts[0], hosts[2]))


def test_a_ready_cache_has_a_node_on_each_tpu_host_and_on_no_other(kube, setting, hosts):
    cache = setting.cache.ready()

    assert sorted(pod["spec"]["nodeName"] for pod in cache.pods("host")) == sorted(hosts)
    assert [pod["spec"]["nodeName"] in hosts for pod in cache.pods("stable")] == [False] * 3
    status = setting.workers[0].status()
    assert status["cluster"].replace("-", "") == cache.uid.replace("-", "")
    domains = {node["name"]: node["failure_domain"] for node in status["nodes"]}
    assert [domains[host] for host in hosts] == ["slice-1", "slice-1", "slice-2"]
    assert (cache.status["readyNodes"], cache.status["desiredNodes"]) == (6, 6)
    assert "Founded" in cache.events()
    assert re.search(r"cache +True", kube("get", "tcc", "-n", cache.namespace).text)


def test_the_nodes_are_unprivileged_and_have_no_kubernetes_credentials(setting):
    for pod in setting.cache.pods():
        (node,) = pod["spec"]["containers"]
        security = pod["spec"].get("securityContext", {}) | node["securityContext"]
        assert security["runAsNonRoot"] and security["readOnlyRootFilesystem"]
        assert pod["spec"]["automountServiceAccountToken"] is False


def test_a_nodes_folders_on_its_host_belong_to_its_user(machines, release, hosts):
    folders = f"{release.host_folder}/{release.uid}/host {release.host_folder}/socket"

    owners = machines.shell(hosts[0], f"stat -c %u:%g {folders}")

    assert owners.split() == ["65532:65532"] * 2


def test_a_value_put_on_one_host_is_got_on_another_each_through_its_own_node(setting, hosts):
    here, there = setting.workers
    value = os.urandom(MIB)
    held_before = there.status()["blobs"]

    here.put("across", value)

    assert there.get("across") == value
    assert here.status()["name"] == hosts[0]
    status = there.status()
    assert (status["name"], status["blobs"]) == (hosts[2], held_before + 1)
    first_choice = {"HostPath": "unix://", "EmptyDir": "cache-local."}[setting.mode]
    assert there.variable("TPUCACHE_ADDR").startswith(first_choice)
    until(lambda: setting.cache.status["bytes"] >= MIB, "the status counts the value")


def test_no_address_serves_a_worker_without_the_token_and_no_port_one_without_tls(setting):
    worker = setting.workers[0]
    worker.put("guarded", b"value")

    for address in worker.variable("TPUCACHE_ADDR").split(","):
        get = ("tpucache", "--addr", address, "get", "guarded", "-o", "-")
        assert worker.run(*get).stdout == b"value"
        assert "token" in worker.run("env", "-u", "TPUCACHE_TOKEN_FILE", *get, expect=3).stderr
        if not address.startswith("unix:"):
            worker.run("env", "-u", "TPUCACHE_CA_FILE", *get, expect=3)


def test_a_pod_of_a_namespace_that_is_not_admitted_gets_no_token_and_is_refused(
    kube, setting, hosts
):
    cache = setting.cache
    strangers = Team.create(kube, f"strangers-of-{cache.namespace}")
    (pod,) = strangers.start(hosts[0], labels={"tpucache.dev/cache": f"cache.{cache.namespace}"})
    assert pod.variable("TPUCACHE_ADDR") is None
    assert cache.worker_secret(strangers.namespace) is None

    authority = setting.workers[0].run("sh", "-c", "cat $TPUCACHE_CA_FILE").stdout
    address = f"cache-local.{cache.namespace}.svc:7700"
    script = f"cat >/tmp/ca.crt; TPUCACHE_CA_FILE=/tmp/ca.crt tpucache --addr {address} ls"
    assert "token" in pod.run("sh", "-c", script, stdin=authority, expect=3).stderr


def test_a_namespace_with_read_access_cannot_write(kube, setting, hosts):
    team = {"HostPath": "audit", "EmptyDir": "evaluation"}[setting.mode]
    restrictions = RESTRICTED if setting.mode == "EmptyDir" else {}
    # Here the namespace opts in for its pods.
    readers = Team.create(kube, team, {"team": team} | OPT_IN | restrictions)
    setting.cache.admits(team)
    (reader,) = readers.start(hosts[1], labels={})
    setting.workers[0].put("to-read", b"value")

    assert reader.get("to-read") == b"value"
    assert "read" in reader.put("to-write", b"value", expect=3).stderr
    reader.run("tpucache", "rm", "to-read", expect=3)
    assert (reader.get("to-read"), reader.get("to-write")) == (b"value", None)


def test_a_token_loses_what_its_namespace_loses_and_no_other_fails_a_call(
    kube, release, training, hosts
):
    (steady,) = training.start(hosts[0])
    workers = {}
    for name in ["expelled", "demoted"]:
        team = Team.create(kube, name, {"team": "training"})
        release.admits(name)
        (workers[name],) = team.start(hosts[1])
        # What a pod has read, it can keep.
        workers[name].run("sh", "-c", "cp $TPUCACHE_TOKEN_FILE $TPUCACHE_CA_FILE /tmp")

    def may(name, call):
        secrets = "TPUCACHE_TOKEN_FILE=/tmp/token TPUCACHE_CA_FILE=/tmp/ca.crt"
        return workers[name].run("sh", "-c", f"{secrets} tpucache {call}", expect=None).code == 0

    def is_revoked():
        steady.put("steady", b"value")
        assert may("demoted", "ls")
        return not may("expelled", "ls") and not may("demoted", "pin steady")

    steady.put("steady", b"value")
    assert may("expelled", "ls") and may("demoted", "pin steady")
    kube("label", "namespace", "expelled", "team-")
    kube("label", "namespace", "demoted", "team=audit", "--overwrite")

    until(is_revoked, "the kept tokens have lost their rights", timeout=120)
    steady.run("tpucache", "rm", "steady")


def test_jax_on_two_hosts_compiles_once_though_its_environment_lacks_the_package(
    request, setting, hosts
):
    missing = setting.workers[0].run("python", "-Ec", "import tpucache", expect=1)
    assert "No module named 'tpucache'" in missing.stderr

    if setting.mode == "HostPath":
        pods = request.getfixturevalue("first_training")
        assert all(pod["spec"]["hostNetwork"] for pod in pods)
    else:
        pods = setting.team.train(hostNetwork=False)  # The restricted standard forbids it.

    assert sorted(pod["spec"]["nodeName"] for pod in pods) == sorted(hosts[:2])
    first, second = outcomes("jit_train_step", *(pod["log"] for pod in pods))
    assert (first, second) in [("compiled", "waited"), ("compiled", "hit")]
    assert all("loss 0.5800" in pod["log"] for pod in pods)


def test_the_replicas_of_a_server_compile_each_bucket_once_between_them(kube, training):
    training.apply_example("serving")

    def ready_pods():
        pods = kube.list("pods", training.namespace, "app=serve")
        return pods if list(map(is_ready, pods)) == [True, True] else None

    pods = until(ready_pods, "both replicas serve")
    results = outcomes("jit_score", *map(kube.log, pods))
    assert (len(results), results.count("compiled")) == (8, 4)
    for pod in pods:
        path = f"/api/v1/namespaces/{training.namespace}/pods/{name_of(pod)}:8000/proxy/32"
        assert kube.read(path) == "1.00\n"


def test_all_pods_covers_those_that_ask_for_tpus_and_no_others(kube, release, hosts):
    platform = Team.create(kube, "platform", {"team": "platform"})
    release.admits("platform")

    (plain,) = platform.start(hosts[2], labels={})
    (tpu,) = platform.start(hosts[2], labels={}, resources={"limits": {"google.com/tpu": 4}})

    assert plain.variable("TPUCACHE_ADDR") is None
    assert tpu.status()["name"] == hosts[2]
    kube("delete", "pods", "--all", "-n", platform.namespace, "--grace-period=1")  # For its TPUs.


def test_a_cache_of_another_namespace_enters_no_pod_unasked(kube, autopilot, hosts):
    bystanders = Team.create(kube, "bystanders", {"team": "bystanders"})
    rules = autopilot.resource()["spec"]["workers"]
    grab = {"namespaceSelector": {"matchLabels": {"team": "bystanders"}}, "allPods": True}
    autopilot.change({"workers": [*rules, grab]})
    autopilot.admits("bystanders")

    (tpu,) = bystanders.start(hosts[2], labels={}, resources={"limits": {"google.com/tpu": 4}})

    autopilot.change({"workers": rules})
    assert tpu.variable("TPUCACHE_ADDR") is None


def test_the_manuals_lines_work_without_the_webhook(training, hosts):
    manual = (REPOSITORY / "docs/kubernetes.md").read_text()
    section = manual.partition("## The same lines by hand")[2]
    spec = yaml.safe_load(re.search(r"```yaml\n(.*?)```", section, re.S)[1])["spec"]
    (container,) = spec.pop("containers")

    (worker,) = training.start(hosts[1], labels={}, spec=spec, **container)

    assert "tpucache.dev/injected" not in worker.pod["metadata"]["annotations"]
    worker.put("by-hand", b"value")
    assert worker.status()["name"] == hosts[1]
    fallback = worker.variable("TPUCACHE_ADDR").split(",")[1]
    assert worker.run("tpucache", "--addr", fallback, "get", "by-hand", "-o", "-").text == "value"


def test_a_jobs_programs_come_to_its_host_while_its_image_cannot_be_pulled(kube, setting, hosts):
    here, there = setting.workers
    program = "import jax, numpy; jax.jit(lambda x: x @ x + 17)(numpy.eye(3))"
    variables = ("TPUCACHE_JOB=known", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0")
    here.run("env", *variables, "JAX_PLATFORMS=cpu", "python", "-c", program)
    held_before = there.status()["blobs"]
    pod = setting.team.pod(hosts[2], env=[{"name": "TPUCACHE_JOB", "value": "known"}])
    pod["spec"]["containers"][0] |= {"image": "localhost/absent", "imagePullPolicy": "Never"}

    kube.apply(setting.team.namespace, pod)

    until(lambda: there.status()["blobs"] > held_before, "the host has fetched the program")
    assert kube.get("pods", setting.team.namespace, name_of(pod))["status"]["phase"] == "Pending"
    kube("delete", "-n", setting.team.namespace, "pod", name_of(pod))
