"""The node of `run`: when it comes and goes, where it lives, and what it remembers."""

import os
import shutil
import signal
import sys
import time

import pytest

from harness import BINARY, MIB, in_parallel, keeps, program, wait_until

# The node lingers for 2 s.
LONGER_THAN_IT_LINGERS = 3.5


def test_what_one_run_compiles_the_next_one_finds_and_the_hit_is_counted_for_good(home):
    python = (
        "import sys, tpucache;"
        "print(tpucache.Client().get_or_compile('key', sys.argv[1].encode).decode())"
    )

    outputs = [home.cli("run", "--", sys.executable, "-c", python, word) for word in "ab"]

    assert [(output.text, output.stderr) for output in outputs] == [("a\n", "")] * 2
    for _ in ("the same node", "the next"):
        assert "1 hit, 1 miss" in home.run(sh="tpucache status").text
        assert [entry["hits"] for entry in home.ask("ls")] == [1]
        home.await_no_node()


def test_24_runs_twelve_at_a_time_all_store_their_entry(home):
    keys = [f"key-{number:02}" for number in range(24)]

    def put(key):
        return home.cli("run", "--", BINARY, "put", key, "-", stdin=program(key)).stderr

    assert in_parallel(put, keys, threads=12) == [""] * 24
    assert home.keys() == keys
    home.await_no_node()


def test_a_run_that_comes_just_as_the_node_goes_gets_a_node(home):
    for number, pause in enumerate([0, 2.0, 2.05, 2.1, 2.15, 2.2]):
        time.sleep(pause)
        assert home.run(sh=f"echo | tpucache put {number} -").stderr == ""
    # Other settings make the node go at once.
    for number in range(6, 20):
        flags = ("--capacity", f"{number}MB")
        assert home.run(*flags, sh=f"echo | tpucache put {number} -").stderr == ""

    assert len(home.keys()) == 20


def test_the_node_outlives_the_run_that_started_it_while_another_uses_it(home):
    first = home.run_until_told("first")
    (node,) = home.standbys()
    second = home.run_until_told("second")

    home.tell("first")
    assert first.wait() == 0
    keeps(lambda: node in home.standbys(), "the node stays", LONGER_THAN_IT_LINGERS)
    home.tell("second")

    assert second.wait() == 0
    home.await_no_node()
    assert not any(path.is_socket() for path in home.data_dir.iterdir())


def test_another_run_takes_over_a_node_that_is_killed(home):
    home.run_until_told("first")
    (node,) = home.standbys()
    second = home.run_until_told("second")

    os.kill(node, signal.SIGKILL)

    wait_until(lambda: node not in home.standbys() and home.has_node(), "there is a new node")
    home.tell("second")
    assert second.wait() == 0


def test_a_schedulers_warning_to_every_process_leaves_the_node_running(home):
    run = home.run_until_told("key")
    (node,) = home.standbys()

    for warning in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        os.kill(node, warning)

    home.tell("key")
    assert run.wait() == 0


@pytest.mark.parametrize(
    "start",
    [
        "exec env -i HOME=$HOME PATH=$PATH python -c 'import os, sys; os.closerange(0, 1024); "
        'os.execvp("sh", ["sh", "-c", sys.argv[1] + " >/dev/null"])\' "$0"',
        'nohup sh -c "$0" >/dev/null 2>&1 &',
    ],
    ids=["with no descriptors and no variables", "in the background"],
)
def test_the_node_stays_for_a_job_however_it_was_started(home, start):
    job = f"sleep {LONGER_THAN_IT_LINGERS}; echo | tpucache put key -"
    start = start.replace("python", sys.executable)

    home.cli("run", "--", "sh", "-c", start, job)

    home.await_no_node()
    assert home.keys() == ["key"]


@pytest.mark.parametrize("what", ["", "/*"], ids=["the directory", "its contents"])
def test_a_cache_can_be_deleted_right_after_a_run(home, what):
    script = f"""
        set -e
        for key in 1 2 3 4 5; do
            tpucache run -- sh -c "echo | tpucache put $key - && tpucache get $key -o -"
            rm -rf ~/.cache/tpucache{what}
        done
    """
    assert home.cluster.spawn("script", "sh", "-c", script, env=home.variables).wait(60) == 0
    home.await_no_node()
    assert list(home.data_dir.glob("*")) == []
    assert home.keys() == []


def test_a_job_gets_a_new_cache_when_its_own_is_deleted(home):
    run = home.run_until_told("key")

    shutil.rmtree(home.data_dir)

    wait_until(home.has_node, "there is a new node")
    home.tell("key")
    assert run.wait() == 0


def serving(home):
    node = home.cluster.define()
    node.data_dir, node.socket = home.data_dir, home.data_dir / "tpucache.sock"
    return node


def test_serve_takes_the_directory_right_after_a_run_and_later_runs_use_it(home):
    home.run(sh="echo | tpucache put key -")

    node = serving(home).start()

    assert node.keys() == ["key"]
    assert home.ask("status")["name"] == node.name
    home.await_no_node()
    assert node.running


def test_serve_is_refused_the_directory_of_a_job(home):
    run = home.run_until_told("key")

    assert "in use" in home.cli(*serving(home).arguments, expect=3).stderr

    home.tell("key")
    assert run.wait() == 0


def test_a_node_with_its_socket_elsewhere_is_named_and_the_command_runs(home):
    node = home.cluster.add()

    ran = home.run("--data-dir", node.data_dir, sh="exit 4", expect=4)

    assert "socket elsewhere" in ran.stderr


@pytest.mark.parametrize("name", ["a" * 200, "Lovelace, Ada", "100%20 größe", "\udcff"])
def test_it_works_in_a_home_of_any_name(home, name):
    home.path /= name
    python = "import tpucache; print(len(tpucache.Client().view('key')))"

    home.run(sh="tpucache put key -", stdin=program("key", MIB))

    ran = home.cli("run", "--", sys.executable, "-c", python)
    assert (ran.text, ran.stderr) == (f"{MIB}\n", "")
    assert serving(home).start() and home.has_node()


def test_a_home_that_cannot_be_written_gets_a_private_temporary_cache(home):
    home.env["HOME"] = "/dev/null"
    folder = home.cluster.directory / f"tpucache-{os.geteuid()}"

    assert home.run(sh="echo | tpucache put key -").stderr == ""

    assert home.keys() == ["key"] and (folder / "format").exists()
    folder.chmod(0o777)
    refused = home.run(sh="printenv TPUCACHE_ADDR", expect=1)
    assert f"{folder} is not this user's alone" in refused.stderr


def test_a_relative_directory_holds_wherever_the_command_goes(home, monkeypatch):
    monkeypatch.chdir(home.path)

    home.run("--data-dir", "cache", sh="cd / && echo | tpucache put key -")

    assert (home.path / "cache" / "blobs").is_dir()


def test_a_directory_that_cannot_be_used_is_named_and_the_command_runs(home):
    home.data_dir.mkdir(parents=True)
    (home.data_dir / "format").write_text("tpucache 999\n")

    ran = home.run(sh="exit 4", expect=4)

    assert f"{home.data_dir}: it has format 999" in ran.stderr
    assert os.listdir(home.data_dir) == ["format"]


def test_a_directory_keeps_its_settings_until_others_are_given(home):
    def capacity():
        home.await_no_node()
        return home.ask("status")["capacity"]

    home.run("--capacity", "50GiB", sh="true")
    assert capacity() == 50 << 30
    home.run("--time-to-live", "1d", sh="true")
    assert capacity() == 50 << 30
    node = serving(home)
    node.flags = ["--capacity", "70GiB"]
    node.start().stop()
    assert capacity() == 70 << 30


def test_a_node_in_use_keeps_its_settings_and_run_says_so(home):
    home.run_until_told("first", "--capacity", "1GiB")

    second = home.run("--capacity", "2GiB", sh="tpucache status --json")

    assert second.json()["capacity"] == 1 << 30 and "--capacity has no effect" in second.stderr


def test_time_without_a_node_does_not_count_toward_expiry(home):
    home.run("--time-to-live", "9s", sh="echo | tpucache put key -")
    home.await_no_node()
    time.sleep(11)

    home.run_until_told("never")

    keeps(lambda: home.cli("show", "key", expect=None).code == 0, "the entry stays", 4)
    wait_until(lambda: home.keys() == [], "it expires while a node runs")
