"""Metrics, as Prometheus reads them."""

from prometheus_client.parser import text_string_to_metric_families

import outside
from e2e.kube import run


def check(text: str) -> None:
    assert text
    run(outside.promtool(), "check", "metrics", stdin=text.encode())


def samples(text: str) -> dict[str, float]:
    """Each value, under its name and the values of its labels: `cluster_nodes voter up`."""
    every = [each for family in text_string_to_metric_families(text) for each in family.samples]
    assert all(each.name.startswith("tpucache_") for each in every)
    return {
        " ".join([each.name.removeprefix("tpucache_"), *each.labels.values()]): each.value
        for each in every
    }
