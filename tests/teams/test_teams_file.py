"""A teams file is read as people save it, read again when it changes, and refused with its line."""

import pytest

import tpucache
from harness import cli, wait_until
from teams.members import TEAMS, Member, write_teams

MISTAKES = {
    "a mistyped field": ("teams:\n  a:\n    token: [s3cret]\n", 3, "token"),
    "a shared token": ("teams:\n  a: {tokens: [s3cret]}\n  b: {tokens: [s3cret]}\n", 3, "team a"),
    "an unknown team": ("teams:\n  a:\n    tokens: [s3cret]\n    reads: [b]\n", 4, '"b"'),
    "a bad share": ("teams:\n  a:\n    tokens: [s3cret]\n    share: lots\n", 4, "share"),
    "a bad name": ("teams:\n  ../a:\n    tokens: [s3cret]\n", 2, "name"),
    "a team twice": ("teams:\n  a: {tokens: [s3cret]}\n  a: {tokens: [x]}\n", 3, "duplicate"),
    "no list": ("teams:\n  a:\n    tokens: s3cret\n", 3, "sequence"),
    "nothing": ("", 1, "no team"),
}


def is_admitted(member):
    try:
        return member.cache.get("key") is None
    except tpucache.PermissionDenied:
        return False


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_refused_with_its_line_and_cause_and_without_any_token(cluster, mistake):
    text, line, cause = MISTAKES[mistake]
    node = cluster.define("--teams-file", write_teams(cluster, text))

    said = cli(*node.arguments, expect=None, timeout=20)

    assert said.code != 0 and f"line {line}" in said.stderr and cause in said.stderr
    assert "teams.yaml" in said.stderr and "s3cret" not in said.stderr


def test_a_file_from_another_systems_editor_reads_like_a_clean_one(cluster):
    saved = "\ufeff# Ours\n\n" + TEAMS.replace("  rival:", "\n  rival:  ") + "\n\n"

    node = cluster.add("--teams-file", write_teams(cluster, saved.replace("\n", "\r\n")))

    assert is_admitted(Member(node, "rival")) and not is_admitted(Member(node, "stranger"))


def test_a_change_holds_on_open_connections_and_a_mistake_leaves_the_last_good_file(
    cluster, shared
):
    old, new = Member(shared, "rival"), Member(shared, "newer")
    assert is_admitted(old)

    write_teams(cluster, TEAMS.replace("rival-token", "newer-token"))
    wait_until(lambda: is_admitted(new) and not is_admitted(old), "the token has changed")
    write_teams(cluster, TEAMS + "mistake: here\n")
    wait_until(lambda: "line 12" in shared.log(), "the mistake is logged")

    assert is_admitted(new) and not is_admitted(old)
    assert "-token" not in shared.log()
