"""What outlives a node: an object store behind the cache, and a stable node's claim."""

import os

import pytest

import outside
from e2e import operator_pods
from e2e.caches import NO_HOSTS, Cache, owned_by
from e2e.kube import until
from e2e.machines import share
from e2e.workers import Team, resource

KEYS = {"AWS_ACCESS_KEY_ID": "test-access-key", "AWS_SECRET_ACCESS_KEY": "test-secret-key"}
WEED = "/opt/shared/seaweedfs/weed"


@pytest.fixture
def s3(kube, hosts):
    """The variables that lead to a real S3 server in a pod."""
    share(outside.conda("seaweedfs", "seaweedfs=4.18") / "bin", "seaweedfs")
    flags = "-dir=/tmp -ip=127.0.0.1 -ip.bind=0.0.0.0 -master.peers=none -s3"
    variables = KEYS | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    (server,) = Team.create(kube, "s3").start(
        hosts[2],
        labels={},
        command=[WEED, "server", "-master.telemetry=false", *flags.split()],
        env=[{"name": name, "value": value} for name, value in variables.items()],
        readinessProbe={"tcpSocket": {"port": 8333}, "periodSeconds": 1},
    )
    server.run(WEED, "shell", "-master=127.0.0.1:9333", stdin=b"s3.bucket.create -name programs\n")
    endpoint = f"http://{server.pod['status']['podIP']}:8333"
    return KEYS | {"AWS_ENDPOINT": endpoint, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}


def test_a_missing_secret_is_reported_and_once_it_is_there_the_bucket_outlives_the_cache(
    kube, release, hosts, s3
):
    team = Team.create(kube, "backed")
    store = {"url": "s3://programs/e2e", "secretRef": {"name": "s3-keys"}}
    spec = {"hosts": NO_HOSTS, "stableNodes": {"replicas": 1}, "objectStore": store}
    cache = Cache(kube, team.namespace).apply(spec)

    message = cache.reports("Degraded", "True", "SecretMissing")
    assert "s3-keys" in message and "create" in message.lower()
    kube.apply(team.namespace, resource("Secret", "s3-keys", stringData=s3))

    uid, value = cache.ready().uid, os.urandom(100_000)
    (worker,) = team.start(hosts[2])
    worker.put("lasting", value)
    until(lambda: worker.status()["object_store"]["pending"] == 0, "the bucket has followed")
    cache.delete()
    until(lambda: not cache.resource() and not owned_by(kube, uid), "the cache is gone")

    cache.apply(spec).ready()

    (worker,) = team.start(hosts[2])
    assert worker.get("lasting") == value
    cache.delete()


def test_a_stable_node_with_a_claim_is_the_same_node_in_a_new_pod(kube, machines, release):
    machine = operator_pods.replicas(kube)[0]["spec"]["nodeName"]
    machines.shell(machine, "mkdir -p /var/lib/e2e-disk")
    size = {"storage": "1Gi"}
    terms = {"accessModes": ["ReadWriteOnce"], "storageClassName": "e2e-disk"}
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [machine]}
    disk = terms | {
        "capacity": size,
        "local": {"path": "/var/lib/e2e-disk"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    kube.apply("default", resource("PersistentVolume", "e2e-disk", spec=disk))
    claim = {"spec": terms | {"resources": {"requests": size}}}
    stable = {"replicas": 1, "volumeClaimTemplate": claim}
    cache = Cache(kube, "claimed").apply({"hosts": NO_HOSTS, "stableNodes": stable}).ready()

    def tpucache(*arguments, **options):
        node = ("-n", cache.namespace, "cache-stable-0", "-c", "node")
        return kube("exec", *node, "--", "tpucache", *arguments, **options)

    tpucache("put", "on-disk", "/usr/share/doc/tpucache/LICENSE")
    before = tpucache("status", "--json").json()

    kube("delete", "-n", cache.namespace, "pod", "cache-stable-0")

    until(lambda: "Apache" in tpucache("get", "on-disk", "-o", "-", expect=None).text, "it is back")
    after = tpucache("status", "--json").json()
    assert (after["id"], after["epoch"]) == (before["id"], before["epoch"])
    assert after["capacity"] < 1 << 30
    cache.delete()
    until(lambda: not kube.list("persistentvolumeclaims", cache.namespace), "the claim goes too")
