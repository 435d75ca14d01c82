"""What the commands print on a terminal, in a pipe, and as JSON."""

import contextlib
import json
import os
import pty
import re
import subprocess
import termios
import unicodedata

import pytest

import tpucache
from cli.jax_files import write_program
from harness import BINARY, MIB, cli, environment, program

WIPE_LINE = "\x1b[2K"


def on_terminal(node, *arguments):
    """All that the command sends to a terminal that is its standard output and error."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    env = environment({**node.client_env, "TERM": "xterm"})
    with subprocess.Popen([BINARY, *arguments], stdout=terminal, stderr=terminal, env=env) as run:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # How a terminal says that nobody has it open.
            while piece := os.read(screen, 65536):
                shown += piece
    os.close(screen)
    assert run.returncode == 0, shown
    return shown.decode()


def width(text):
    return sum(
        0 if unicodedata.combining(letter) else 1 + (unicodedata.east_asian_width(letter) == "W")
        for letter in text
    )


def test_progress_is_drawn_and_wiped_on_a_terminal_and_absent_from_a_pipe(node, tmp_path):
    file = write_program(tmp_path, "jit_step", program("step", MIB))
    commands = {
        "storing [": ("put", "key", file),
        "fetching [": ("get", "key", "-o", node.data_dir.parent / "value"),
        "importing [": ("import", tmp_path),
        "exporting [": ("export", node.data_dir.parent / "exported"),
    }
    for sign, command in commands.items():
        drawn, _, left = on_terminal(node, *command).rpartition(WIPE_LINE)
        assert sign in drawn and sign not in left

    node.cli("rm", "--prefix", "")
    for command in commands.values():
        piped = node.cli(*command, env={"TERM": "xterm"})
        assert piped.stderr == "" and not {"\r", "\x1b"} & set(piped.text)


def test_columns_line_up_after_wide_and_combining_characters(cluster):
    for name in ["ascii", "東京のノード", "cafe\u0301"]:
        node = cluster.add(name=name)
    cluster.settle()

    header, *rows = node.cli("status", "--verbose").text.split("\n\n")[1].splitlines()

    assert len(rows) == 3
    assert {width(row.partition("127.0.0.1")[0]) for row in rows} == {header.index("ADDRESS")}


def test_ls_has_sizes_and_ages_for_people(node):
    uid = node.client().put("step", bytes(3 * MIB // 2)).uid

    header, row = node.cli("ls").text.splitlines()

    assert re.fullmatch(r"1\.5 MiB +- +0 +\d+s +\d+s +- +step", row)
    assert str(uid) in node.cli("ls", "--verbose").text
    assert row.index("step") == header.index("KEY")


def test_show_describes_exactly_the_key_that_is_asked_for(node):
    notes = {"origin": "first line\n\x1b[31msecond line"}
    uid = node.client().put("step", bytes(2048), notes=notes).uid
    node.client().put("steps", b"")
    node.cli("pin", "step")

    shown, text = node.cli("show", "step", "--json").json(), node.cli("show", "step").text

    assert (shown["uid"], shown["size"], shown["pinned"]) == (uid, 2048, True)
    assert shown["notes"] == notes
    assert str(uid) in text and "2.0 KiB" in text and "second line" in text and "\x1b" not in text
    assert "ste" in node.cli("show", "ste", expect=1).stderr
    node.cli("show", "", expect=2)


def test_show_takes_every_key_as_ls_prints_it(node):
    for key in ["a|b\\c", tpucache.Key("a|b", "session", "constants"), "|"]:
        node.client().put(key, b"value")

    for entry in node.cli("ls", "--json").json():
        assert node.cli("show", entry["key"], "--json").json() == entry | {"used_by": []}


def test_commands_that_change_something_say_so_in_json(node, tmp_path):
    put = node.cli("put", "a", "-", "--json", stdin=b"value").json()
    assert put == {"uid": node.uids()["a"], "created": True, "durable": False}
    assert node.cli("rm", "a", "--json").json() == {"removed": 1}
    assert node.cli("rm", "--prefix", "a", "--json").json() == {"removed": 0}
    assert cli("certs", tmp_path, "--json").json()["dir"] == str(tmp_path)

    def fingerprint(*arguments):
        return node.cli("fingerprint", *arguments, "--json").json()

    node.cli("fingerprint", "register-key", 1, 2)
    assert fingerprint("register-value", 2, "\tab") == {"registered": True}
    assert fingerprint("lookup", 1) == {"text": "\tab", "hex": "096162"}
    assert fingerprint("count") == {"count": 1}


def test_recover_prints_json_only_where_it_need_not_ask(cluster):
    node = cluster.add(join=[cluster.define()])

    assert "--yes" in node.cli("recover", "--json", expect=2).stderr
    assert node.cli("recover", "--json", "--yes").json()["epoch"] == node.status()["epoch"]


@pytest.mark.parametrize(
    "how", [{"flags": ["--log-format", "json"]}, {"env": {"TPUCACHE_LOG_FORMAT": "JSON"}}]
)
def test_every_line_of_a_json_log_is_an_object_even_the_last_words(cluster, how):
    node = cluster.add(*how.get("flags", []), env=how.get("env"), name='say "hi"')
    rival = cli(*node.arguments, env=node.env, expect=3)
    node.stop()

    lines = [json.loads(line) for line in (node.log() + rival.stderr).splitlines()]

    assert all({"timestamp", "level", "message"} <= line.keys() for line in lines)
    assert "stopping" in {line["message"] for line in lines}
    assert lines[-1]["level"] == "ERROR" and "in use" in lines[-1]["message"]


def test_an_empty_log_format_is_text(node):
    failed = node.cli("get", "missing", env={"TPUCACHE_LOG_FORMAT": ""}, expect=1)

    assert failed.stderr.startswith("tpucache: ")
