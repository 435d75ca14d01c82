"""The completion scripts, each in its real shell."""

import subprocess

import pytest

import outside
from harness import cli


@pytest.fixture
def script(tmp_path):
    def write(shell):
        (tmp_path / "_tpucache").write_bytes(cli("completions", shell).stdout)
        return tmp_path / "_tpucache"

    return write


def words(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    return done.stdout.split()


def test_bash_completes_commands_flags_and_values(script):
    complete = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        $(complete -p tpucache | grep -oP '(?<=-F )\\S+') tpucache "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[@]}"
    """

    def offered(line):
        return words("bash", "-c", complete, script("bash"), *line.split())

    assert offered("tpucache imp") == ["import"]
    assert offered("tpucache fingerprint register-") == ["register-key", "register-value"]
    assert offered("tpucache serve --cap") == ["--capacity"]
    assert offered("tpucache serve --log-format j") == ["json"]


@pytest.mark.slow
def test_fish_completes_commands_and_flags(script):
    fish = outside.conda("shells", "fish", "zsh") / "bin/fish"
    complete = "source $argv[1]; complete -C $argv[2] | cut -f1"

    assert words(fish, "-N", "-c", complete, script("fish"), "tpucache imp") == ["import"]
    assert words(fish, "-N", "-c", complete, script("fish"), "tpucache ls --js") == ["--json"]


@pytest.mark.slow
def test_zsh_completes_commands_and_flags(script):
    zsh = outside.conda("shells", "fish", "zsh") / "bin/zsh"
    # It completes only at a prompt. There the line is run, by a function that shows its words.
    type_and_press_tab = """
        zmodload zsh/zpty
        zpty shell "$1" -f
        zpty -w shell "fpath+=($2); autoload compinit; compinit -uD; tpucache() echo ran:\\$*:"
        zpty -w shell $'tpucache imp\\t--kno\\t'
        zpty -r -m shell line '*ran:[a-z]*:*'
        print -r -- "ran:${line##*ran:}"
    """

    shown = words(zsh, "-fc", type_and_press_tab, "zsh", zsh, script("zsh").parent)

    assert " ".join(shown).startswith("ran:import --known-as")
