"""The chart, the plain manifest and the image, as far as they need no cluster."""

import json
import subprocess
import sys

import pytest
import yaml

from e2e import images
from e2e.chart import CHART, MANIFEST, RELEASE, helm, plain_manifest, render
from harness import REPOSITORY, cli, environment

PACKAGE = REPOSITORY / "target/image/rootfs/opt/tpucache/python"


def container_of(workload):
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    return container | {"env": {each["name"]: each.get("value") for each in container["env"]}}


def test_the_plain_manifest_is_what_the_chart_renders():
    assert MANIFEST.read_text() == plain_manifest(), "run `make manifest`"


def test_the_chart_passes_lint_and_names_the_programs_version():
    helm("lint", "--strict", CHART)

    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert cli("--version").text.split() == ["tpucache", chart["appVersion"]]


def test_no_value_is_needed_to_get_a_cache():
    job = render()["Job/tpucache-apply-cache"]

    cache = json.loads(container_of(job)["env"]["TPUCACHE_MANIFEST"])
    assert cache["metadata"] == {"name": "cache", "namespace": "tpucache"}
    assert cache["spec"] == {}


def test_a_release_without_a_cache_neither_makes_nor_deletes_one():
    rendered = render("--set", "cache.create=false")

    assert "Job/tpucache-apply-cache" not in rendered
    assert "--cache" not in container_of(rendered["Job/tpucache-uninstall"])["command"]


def test_an_upgrade_first_runs_a_check_in_its_image_and_an_installation_does_not():
    job = render("--is-upgrade", "--set", "image.tag=other")["Job/tpucache-check-image"]

    assert job["metadata"]["annotations"]["helm.sh/hook"] == "pre-upgrade"
    assert container_of(job)["image"] == "tpucache:other"
    assert "Job/tpucache-check-image" not in render()


def test_the_image_and_its_pull_secrets_reach_every_pod_and_the_nodes():
    values = b"image: {repository: 'localhost:5000/a/b', tag: 20260101, pullSecrets: [one, two]}"
    text = helm("template", RELEASE, CHART, "--values", "-", stdin=values).text

    workloads = [each for each in yaml.safe_load_all(text) if each["kind"] in ("Deployment", "Job")]
    assert len(workloads) == 3
    for workload in workloads:
        container = container_of(workload)
        assert container["image"] == "localhost:5000/a/b:20260101"
        assert container["env"]["TPUCACHE_IMAGE"] == container["image"]
        assert container["env"]["TPUCACHE_IMAGE_PULL_SECRETS"] == "one,two"
        secrets = workload["spec"]["template"]["spec"]["imagePullSecrets"]
        assert secrets == [{"name": "one"}, {"name": "two"}]


def test_json_logs_are_asked_of_the_operator_and_its_jobs():
    rendered = render("--set", "operator.logFormat=json")

    for name in ("Deployment/tpucache-operator", "Job/tpucache-apply-cache"):
        assert container_of(rendered[name])["env"]["TPUCACHE_LOG_FORMAT"] == "json"


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("operator.replicas=many", "/operator/replicas"),
        ("image.pullPolicy=Sometimes", "/image/pullPolicy"),
        ("image.repository=tpucache:1", "/image/repository"),
        ("cache.name=My_Cache", "/cache/name"),
        ("operator.logFormat=xml", "/operator/logFormat"),
        ("monitoring.podMonitor.interval=often", "/monitoring/podMonitor/interval"),
        ("cache.workers=all", "workers"),
    ],
)
def test_a_bad_value_is_refused_by_name(setting, named):
    assert named in helm("template", RELEASE, CHART, "--set", setting, expect=1).stderr


def test_the_image_is_under_60_mb(figures):
    size = images.ARCHIVE.stat().st_size

    figures["the image, uncompressed"] = f"{size / 1e6:.1f} MB"
    assert size < 60e6


@pytest.mark.parametrize("address", ["", "unix:///nowhere.sock"])
def test_the_injected_package_runs_the_sitecustomize_that_it_hides(tmp_path, address):
    (tmp_path / "sitecustomize.py").write_text("print('theirs ran'); THEIRS = True")
    program = (
        "import sys, sitecustomize; print(sitecustomize.THEIRS, '_tpucache_hook' in sys.modules)"
    )
    variables = {"PYTHONPATH": f"{PACKAGE}:{tmp_path}", "TPUCACHE_ADDR": address}
    # The interpreter under the virtual environment, which has no tpucache of its own.
    command = [sys._base_executable, "-Bc", program]

    output = subprocess.check_output(command, env=environment(variables), text=True)

    assert output.splitlines() == ["theirs ran", f"True {bool(address)}"]
