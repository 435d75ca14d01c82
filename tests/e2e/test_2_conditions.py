"""A bad spec is refused, and a cache that cannot run says why and what to do."""

import pytest

from e2e.caches import NO_HOSTS, Cache, cache_resource
from e2e.kube import condition, is_ready, until


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"hosts": {"capacity": "lots"}}, "spec.hosts.capacity"),
        ({"hosts": {"keepFree": "120%"}}, "spec.hosts.keepFree"),
        ({"hosts": {"storage": "Tape"}}, "spec.hosts.storage"),
        ({"hosts": {"capcity": "1Gi"}}, "spec.hosts.capcity"),
        ({"stableNodes": {"replicas": -1}}, "spec.stableNodes.replicas"),
        ({"workers": [{"access": "Admin"}]}, "spec.workers[0].access"),
        ({"timeToLive": "soon"}, "spec.timeToLive"),
        ({"objectStore": {"url": "ftp://bucket"}}, "spec.objectStore.url"),
    ],
)
def test_a_bad_spec_is_refused_by_kubectl_apply_naming_the_field(kube, release, spec, field):
    refusal = kube.apply("default", cache_resource(spec, "bad"), expect=1)

    assert field in refusal.stderr
    assert Cache(kube, "default", "bad").resource() is None


def test_a_pool_scaled_to_zero_is_not_an_error(kube, release):
    cache = Cache(kube, "no-pool").apply({"hosts": NO_HOSTS, "stableNodes": {"replicas": 0}})
    cache.reports("Ready", "True", "ScaledToZero")
    cache.reports("Degraded", "False", "AsExpected")

    cache.change({"stableNodes": {"replicas": 1}})

    cache.ready().reports("Degraded", "False", "AsExpected")
    assert (cache.status["readyNodes"], cache.status["desiredNodes"]) == (1, 1)
    cache.delete()


def test_an_unschedulable_pod_shows_in_the_conditions_until_the_spec_is_mended(kube, release):
    too_big = {"replicas": 1, "resources": {"requests": {"cpu": "4000"}}}
    cache = Cache(kube, "too-big").apply({"hosts": NO_HOSTS, "stableNodes": too_big})

    message = cache.reports("Degraded", "True", "Unschedulable")

    assert "cache-stable-0" in message and "Insufficient cpu" in message
    assert "stableNodes" in message, "it does not say which field to change"
    assert condition(cache.resource(), "Ready")["status"] == "False"
    until(lambda: "Unschedulable" in cache.events(), "there is an event too")

    cache.change({"stableNodes": {"resources": None}})

    assert all(map(is_ready, cache.ready().pods()))
    cache.delete()
