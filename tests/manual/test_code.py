"""Every block of code in the manual runs as it is printed, or is checked as far as it can be."""

import configparser
import re
import shlex

import pytest
import yaml

import outside
from e2e.chart import CHART, RELEASE
from e2e.kube import run
from harness import REPOSITORY, cli
from manual import aside
from manual.pages import PAGES, Page
from manual.reader import Reader

VALUES = yaml.safe_load((CHART / "values.yaml").read_text())


def blocks(language):
    every = [block for page in PAGES for block in page.blocks(language)]
    return pytest.mark.parametrize("block", every, ids=lambda block: block.place)


def are_values(block):
    return yaml.safe_load(block.code).keys() <= VALUES.keys()


def are_teams(block):
    return "teams" in yaml.safe_load(block.code)


def follow(page, scratch):
    reader = Reader(page, scratch)
    for values in filter(are_values, page.blocks("yaml")):
        (reader.folder / "values.yaml").write_text(values.code)
    for teams in filter(are_teams, page.blocks("yaml")):
        (reader.folder / "teams.yaml").write_text(teams.code)
    for block in page.blocks("sh"):
        for command in reader.type(block.code, block.place):
            aside.check(command, reader.folder)
    if code := "\n".join(block.code for block in page.blocks("python")):
        (reader.folder / "page.py").write_text(reader.given(code, ".py") + code)
        address = "127.0.0.1:7700"
        reader.type(f"TPUCACHE_ADDR={address} python page.py {address}", f"{page}'s Python")


def test_every_block_is_in_a_language_that_is_checked_or_is_output():
    checked, output = ("sh", "python", "yaml", "ini", "rust"), ("text", "json")
    known = checked + output

    assert [b.place for page in PAGES for b in page.blocks() if b.language not in known] == []


# tests/conformance/test_frameworks.py follows the page that needs MaxText.
RUNNABLE = [it for it in PAGES if it.blocks("sh", "python") and str(it) != "maxtext.md"]


@pytest.mark.system
@pytest.mark.parametrize("page", RUNNABLE, ids=str)
def test_a_reader_can_follow_the_page(page, tmp_path):
    follow(page, tmp_path)


@pytest.mark.system
@pytest.mark.parametrize(
    ("language", "code", "complaint"),
    [
        ("sh", "tpucache ls --lung\ntrue", "--lung"),
        ("sh", "tpucache serve --capacity lots &\ntrue", "lots"),
        ("sh", "tpucache serve --store gs://bucket", "--store"),
        ("sh", "kubectl get tcc --everywhere", "--everywhere"),
        ("sh", "kubectl exec pod -- tpucache stats", "stats"),
        ("sh", "kubectl apply -f examples/none.yaml", "names no file"),
        ("sh", "helm install x charts/* --set cache.spec.hosts.size=1", "'size' was unexpected"),
        ("sh", "make everything", "everything"),
        ("python", "import tpucache; tpucache.Client().fetch('key')", "fetch"),
    ],
)
def test_a_mistake_on_a_page_is_caught(tmp_path, language, code, complaint):
    page = tmp_path / "mistaken.md"
    page.write_text(f"```{language}\n{code}\n```\n")

    with pytest.raises(Exception, match=complaint):
        follow(Page(page), tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_the_commands_in_the_prose_exist_and_have_those_flags(page):
    for quoted in page.quoted:
        if command := re.match(r"tpucache ([a-z]+)( .*?)?(?: -- .*)?$", quoted):
            usage = cli(command[1], "--help").text
            assert set(re.findall(r"--[\w-]+", command[2] or "")) <= set(
                re.findall(r"--[\w-]+", usage)
            ), quoted


@pytest.mark.system
@blocks("yaml")
def test_yaml_suits_the_program_that_it_is_for(block, cluster, tmp_path):
    document, file = yaml.safe_load(block.code), tmp_path / "block.yaml"
    file.write_text(block.code)

    if are_values(block):
        aside.check_release([RELEASE, str(CHART), "--values", str(file)], tmp_path)
    elif are_teams(block):
        cluster.add("--teams-file", file)
    elif "scrape_configs" in document:
        run(outside.promtool(), "check", "config", "--syntax-only", file)
    elif document.get("kind") == "TpuCompilationCache":
        aside.check_cache(document["spec"])
    else:
        (container,) = document["spec"]["containers"]
        injected = (REPOSITORY / "operator/tests/snapshots/worker.yaml").read_text()
        for added in container["env"] + container["volumeMounts"]:
            assert f"name: {added['name']}\n" in injected
            assert added.get("mountPath", "") in injected


@blocks("ini")
def test_a_systemd_unit_starts_the_node_with_flags_that_it_has(block):
    unit = configparser.ConfigParser()
    unit.read_string(block.code.replace("\\\n", ""))

    _, *arguments = shlex.split(unit["Service"]["ExecStart"])
    cli(*arguments, "--help")


@blocks("rust")
def test_rust_is_from_the_example_that_cargo_test_compiles(block):
    example = (REPOSITORY / "client/src/lib.rs").read_text()

    assert [line for line in block.code.splitlines() if f"//! {line}" not in example] == []
