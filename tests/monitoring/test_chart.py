"""The chart's PodMonitors, alerts and dashboard, against what the operator and the nodes are."""

import json
import re
from pathlib import Path

import pytest
import yaml

import outside
from e2e.chart import CHART, render
from e2e.kube import run
from harness import REPOSITORY, wait_until
from monitoring.scrape import samples
from teams.members import Member, write_teams

ALERTS = CHART / "files/alerts.yaml"
DASHBOARD = CHART / "files/dashboard.json"
ALERT_TESTS = Path(__file__).with_name("alerts.yaml")
MANUAL = REPOSITORY / "docs/monitoring.md"


@pytest.fixture(scope="module")
def rendered():
    parts = ("podMonitor", "alerts", "dashboard")
    settings = [
        f"monitoring.{part}.{it}" for part in parts for it in ("enabled=true", "labels.n=1")
    ]
    return render("--set", ",".join(settings))


def built(kind):
    """An object that the operator makes for an empty spec."""
    objects = yaml.safe_load_all((REPOSITORY / "operator/tests/snapshots/default.yaml").read_text())
    return next(each for each in objects if each["kind"] == kind)


def scraped_port(monitor, workload):
    pod = workload["spec"]["template"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    ports = {port["name"]: port["containerPort"] for port in pod["spec"]["containers"][0]["ports"]}
    return ports[monitor["spec"]["podMetricsEndpoints"][0]["port"]]


def metrics_in(file):
    return set(re.findall(r"\btpucache_(\w+)", file.read_text()))


@pytest.mark.system
def test_monitoring_is_optional_and_takes_labels(rendered):
    added = rendered.keys() - render().keys()

    assert added == {
        "PodMonitor/tpucache-nodes",
        "PodMonitor/tpucache-operator",
        "PrometheusRule/tpucache",
        "ConfigMap/tpucache-dashboard",
    }
    assert all(rendered[name]["metadata"]["labels"]["n"] == "1" for name in added)
    assert rendered["PrometheusRule/tpucache"]["spec"] == yaml.safe_load(ALERTS.read_text())
    assert rendered["ConfigMap/tpucache-dashboard"]["data"]["tpucache.json"].strip() == (
        DASHBOARD.read_text().strip()
    )


@pytest.mark.system
def test_the_pod_monitors_pick_every_pod_on_a_port_that_the_network_policy_leaves_open(rendered):
    nodes, operator = (rendered[f"PodMonitor/tpucache-{name}"] for name in ("nodes", "operator"))
    rules = built("NetworkPolicy")["spec"]["ingress"]
    open_to_all = [port["port"] for rule in rules if "from" not in rule for port in rule["ports"]]

    assert scraped_port(operator, rendered["Deployment/tpucache-operator"]) == 8080
    for kind in ("DaemonSet", "StatefulSet"):
        assert scraped_port(nodes, built(kind)) == 7702
    assert 7702 in open_to_all


@pytest.mark.system
def test_each_alert_fires_when_it_should_and_only_then():
    run(outside.promtool(), "check", "rules", "--lint-fatal", ALERTS)
    run(outside.promtool(), "test", "rules", ALERT_TESTS)

    for alert in re.findall(r"alert: (\w+)", ALERTS.read_text()):
        assert f'alertname="{alert}"' in ALERT_TESTS.read_text()


@pytest.mark.system
def test_the_dashboards_queries_are_valid(tmp_path):
    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [re.sub(r"\$__\w+", "5m", it["expr"]) for panel in panels for it in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": it} for number, it in enumerate(queries)]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))

    checked = run(outside.promtool(), "check", "rules", tmp_path / "rules.json")

    assert f"{len(queries)} rules" in checked.text


def test_every_metric_that_is_named_exists_and_the_manual_names_all(cluster, operator):
    admin = Member(cluster.add("--teams-file", write_teams(cluster)), "admin")
    wait_until(lambda: admin.ask("status")["teams"], "the teams have their shares")
    of_node = {name.split()[0] for name in samples(admin.browse("/metrics"))}
    of_operator = {name.split()[0] for name in samples(operator.metrics())}

    assert metrics_in(ALERTS) | metrics_in(DASHBOARD) <= of_node | of_operator
    assert {name for name in metrics_in(MANUAL) if not name.startswith("operator_")} == of_node
