"""The GitHub workflows pass actionlint, and the steps that need nothing of GitHub's work."""

import shutil
import subprocess

import pytest
import yaml

import outside
from e2e.chart import CHART, RELEASE, helm, helm_program
from harness import REPOSITORY, cli, environment

WORKFLOWS = REPOSITORY / ".github/workflows"


def run_step(job, name, folder, **variables):
    steps = yaml.safe_load((WORKFLOWS / "release.yml").read_text())["jobs"][job]["steps"]
    (script,) = (step["run"] for step in steps if step.get("id") == name)
    command = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(command, cwd=folder, env=environment(variables), capture_output=True)


@pytest.mark.system
@pytest.mark.parametrize("workflow", sorted(WORKFLOWS.iterdir()), ids=lambda path: path.name)
def test_a_workflow_and_its_scripts_pass_actionlint(workflow):
    tools = outside.conda("actionlint", "actionlint", "shellcheck") / "bin"

    subprocess.run(
        [tools / "actionlint", "-shellcheck", tools / "shellcheck", workflow], check=True
    )


def test_only_the_tag_of_this_version_is_released(tmp_path):
    version = cli("--version").text.split()[1]
    github = {"GITHUB_REPOSITORY": "Owner/Name", "GITHUB_OUTPUT": tmp_path / "output"}

    assert run_step("names", "names", REPOSITORY, GITHUB_REF_NAME="v99.0.0", **github).returncode
    run_step("names", "names", REPOSITORY, GITHUB_REF_NAME=f"v{version}", **github)

    assert (tmp_path / "output").read_text() == f"version={version}\nimage=ghcr.io/owner/name\n"


@pytest.mark.system
def test_the_released_chart_names_the_released_image(tmp_path):
    shutil.copytree(CHART, tmp_path / CHART.relative_to(REPOSITORY))
    path = f"{helm_program().parent}:{environment()['PATH']}"

    run_step("chart", "package", tmp_path, IMAGE="localhost/a/b", PATH=path).check_returncode()

    (package,) = tmp_path.glob("dist/*.tgz")
    assert 'image: "localhost/a/b:' in helm("template", RELEASE, package).text
