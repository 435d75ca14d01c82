"""One real run, on five nodes that nothing else disturbs, with a bug planted for every rule."""

import subprocess
import sys
from pathlib import Path

import pytest

from chaos import history
from chaos.clients import Load
from chaos.report import Report
from chaos.rules import RULES
from chaos.run import HISTORY, run
from chaos.schedule import Schedule
from harness import REPOSITORY, environment

# Its meetings include barriers and rendezvous, neither at the very start nor at the very end.
SEED = 163

# For each rule, the subjects that `faulty_client.py` spoils for it, and what must be said of them.
PLANTED = {
    "provenance": ("churn 0", "never put under this key"),
    "writes": ("kept 0", "acknowledged write"),
    "copies": ("kept 1", "it is durable, but only on"),
    "removals": ("churn 1", "an entry that had been ended"),
    "uids": ("kept 2", "one uid has two"),
    "compiles": ("compiled", "it compiled what another"),
    "fingerprints": ("", "no order of the family's calls"),
    "rounds": ("meeting", "the function ran more than once"),
    "deadlines": ("meeting", "it waited"),
    "availability": ("churn 2", "had a quorum in reach"),
}


def lane(subject):
    kind, _, number = subject.partition("/")
    return f"{kind} {int(number or 0) % 3}"


@pytest.mark.system
def test_every_rule_finds_its_bug_and_finds_it_again_in_the_saved_history(tmp_path):
    load = Load(rate=100, program=Path(__file__).with_name("faulty_client.py"))
    run(Schedule(seed=SEED, seconds=8, voters=3, episodes=()), load, tmp_path)

    report = Report(history.read(tmp_path / HISTORY))
    for rule in RULES:
        subjects, words = PLANTED[rule]
        assert any(
            lane(violation.call.subject).startswith(subjects) and words in violation.problem
            for violation in report.findings[rule].violations
        ), f"{rule} missed its bug\n{report}"
    assert {f"n{number}.log" for number in range(1, 6)} <= {f.name for f in tmp_path.iterdir()}

    again = subprocess.run(
        [sys.executable, "-m", "chaos", "--check", tmp_path / HISTORY],
        cwd=REPOSITORY,
        env=environment({"PYTHONPATH": "tests"}),
        capture_output=True,
        text=True,
    )
    assert (again.returncode, again.stdout) == (1, f"{report}\n")


def test_a_run_that_judges_nothing_does_not_pass(story):
    story.put(0, "a")
    report = story.report()
    assert not report.broken and not report.passed
    assert {"no call was judged by rounds", "there was no wipe"} <= set(report.gaps)
