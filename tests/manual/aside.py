"""Checks what can be checked of the commands that the manual's reader does not run.

They are of four kinds. They need a Kubernetes cluster or a registry, need a cloud's bucket, change
the machine as root, or start a build or a long run that has its own `make` target.
"""

import itertools
import json
import shutil
import sys
from pathlib import Path

import jsonschema
import yaml

import outside
from e2e.chart import helm
from e2e.kube import Object, run
from harness import REPOSITORY, cli


def check(command: list[str], folder: Path) -> None:
    program, *arguments = command
    for flag, value in itertools.pairwise(arguments):
        if flag in ("-f", "--values", "--config", "--path") and value != "-":
            assert (folder / value).exists(), f"{command} names no file"
    CHECKS[program](arguments, folder)


def check_cache(spec: Object) -> None:
    """As the API server would, but for the CRD's CEL rules."""
    definition = yaml.safe_load((REPOSITORY / "crds/tpucompilationcaches.yaml").read_text())
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    jsonschema.validate(spec, _closed(schema))


def _closed(schema):
    """The schema, refusing the fields that it does not name."""
    if not isinstance(schema, dict):
        return schema
    strict = {"additionalProperties": False} if "properties" in schema else {}
    return {key: _closed(value) for key, value in schema.items()} | strict


def check_release(arguments: list[str], folder: Path) -> None:
    """Helm takes the values, and the cache that they describe fits the CRD."""
    rendered = helm("template", *arguments, enter=["env", "--chdir", str(folder)]).text
    for resource in filter(None, yaml.safe_load_all(rendered)):
        if resource["metadata"]["name"] == "tpucache-apply-cache":
            variables = resource["spec"]["template"]["spec"]["containers"][0]["env"]
            check_cache(json.loads(variables[-1]["value"])["spec"])


def _helm(arguments: list[str], folder: Path) -> None:
    helm(*arguments, "--help")
    if arguments[0] in ("install", "upgrade"):
        only_upgrades = ("--reuse-values", "--reset-then-reuse-values", "--install")
        check_release([word for word in arguments[1:] if word not in only_upgrades], folder)


def _kubectl(arguments: list[str], folder: Path) -> None:
    own = list(itertools.takewhile(lambda word: word != "--", arguments))
    run(outside.conda("kubectl", "kubernetes-client") / "bin/kubectl", *own, "--help")
    if in_pod := arguments[len(own) + 1 :]:
        check(in_pod, folder)


def _tpucache(arguments: list[str], _: Path) -> None:
    cli(*arguments, "--help")


def _sudo(arguments: list[str], folder: Path) -> None:
    program, *rest = itertools.dropwhile(lambda word: "=" in word, arguments)
    if program == "tpucache":
        _tpucache(rest, folder)
    elif program == "install":
        secrets = [word for word in rest if word.startswith("secrets/")]
        assert all((folder / file).exists() for file in secrets), f"no block made all of {secrets}"


def _launcher(arguments: list[str], folder: Path) -> None:
    """Of a command that runs another on every host, only that other is checked."""
    words = " ".join(arguments).replace("--command=", "").split()
    if "tpucache" in words:
        own = itertools.takewhile(lambda word: word != "--", words[words.index("tpucache") + 1 :])
        _tpucache(list(own), folder)


def _pip(arguments: list[str], folder: Path) -> None:
    run(sys.executable, "-m", "pip", *arguments, "--help")
    for project in (word for word in arguments if word.startswith("./")):
        assert (folder / project / "pyproject.toml").exists()


def _cargo(arguments: list[str], _: Path) -> None:
    run(shutil.which("cargo"), *arguments, "--help")


def _make(arguments: list[str], _: Path) -> None:
    # Even a dry run carries out the lines that call make again.
    run("make", "--directory", REPOSITORY, "--dry-run", "MAKE=true", *arguments)


def _python_module(arguments: list[str], _: Path) -> None:
    own = list(itertools.takewhile(lambda word: word != "--", arguments))
    inside = ["env", "--chdir", REPOSITORY, "PYTHONPATH=tests"]
    usage = run(*inside, sys.executable, *own[:2], "--help").text
    assert all(flag in usage for flag in own[2:] if flag.startswith("--")), usage


def _script(arguments: list[str], folder: Path) -> None:
    assert all((folder / word).exists() for word in arguments if word.endswith(".py"))


def _only_its_files(arguments: list[str], folder: Path) -> None:
    """For a program that is no part of this project and that its tests do not install."""


CHECKS = {
    # A cluster or a registry.
    "helm": _helm,
    "kubectl": _kubectl,
    "kind": _only_its_files,
    "docker": _only_its_files,
    "buildah": _only_its_files,
    # A cloud, Slurm or a bucket.
    "gcloud": _launcher,
    "srun": _launcher,
    "tpucache": _tpucache,
    # Root.
    "sudo": _sudo,
    # A build or a long run.
    "cargo": _cargo,
    "pip": _pip,
    "make": _make,
    ".venv/bin/python": _python_module,
    "tests/workload/without_network.sh": _script,
}
