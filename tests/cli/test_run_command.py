"""The command of a `run` lives as it would without one, also when `run` stays for its uploads."""

import os
import pty
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cli.home import CONTAINER
from harness import BINARY, environment, free_address, wait_until

# Prints each signal's name as it comes, and ends at SIGTERM. It lets none merge with the next.
LISTENER = """
import os, signal
heard = signal.valid_signals() - {signal.SIGTSTP, signal.SIGCONT}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
print("started", os.getpid(), flush=True)
while (number := signal.sigwait(heard)) != signal.SIGTERM:
    print(signal.Signals(number).name, flush=True)
raise SystemExit(7)
"""


@pytest.fixture(params=["alone", "with a store"])
def run(request, home):
    store = ["--object-store", (home.path / "store").as_uri()]
    return [str(BINARY), "run", *(store if request.param == "with a store" else []), "--"]


def finish(home, *command, **options):
    env = environment(home.variables)
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, **options)


def heard(process):
    return process.log().split()[2:]


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def test_the_command_is_the_process_that_the_shell_started_and_has_no_children(home):
    python = "import os; print('started', os.getpid(), flush=True); os.wait()"

    process = home.start(BINARY, "run", "--", sys.executable, "-c", python)

    assert process.wait() == 1 and "ChildProcessError" in process.log()
    assert process.log().split()[1] == str(process.pid)


def test_it_inherits_just_what_the_shell_gave(home, run):
    script = """
        while read -r line; do
            case $line in SigBlk*|THP*|Umask*) echo "$line";; esac
        done </proc/self/status
        ls /proc/self/fd; cat /proc/self/limits; pwd; env | grep -v ^TPUCACHE_ADDR= | sort
    """
    report = "import signal; print(*map(signal.getsignal, range(1, 32)))"
    shell = ["prlimit", "--nofile=256:", "env", "--ignore-signal=HUP,CHLD", "--block-signal=USR2"]

    for command in (["bash", "-c", script], [sys.executable, "-c", report]):
        plain, cached = (finish(home, *shell, *prefix, *command) for prefix in ([], run))
        assert (cached.returncode, cached.stdout, cached.stderr) == (0, plain.stdout, "")


def test_stdin_arguments_and_the_exit_status_pass_through(home, run):
    ran = finish(home, *run, "sh", "-c", 'cat; echo "$1"; exit 42', "sh", "--help", input="in ")

    assert (ran.returncode, ran.stdout, ran.stderr) == (42, "in --help\n", "")


@pytest.mark.parametrize("name", ["KILL", "TERM", "INT", "SEGV", "PIPE"])
def test_it_dies_as_its_command_did(home, run, name):
    ran = finish(home, "prlimit", "--core=0", *run, "sh", "-c", f"kill -{name} $$")

    assert ran.returncode == -signal.Signals[f"SIG{name}"]


@pytest.mark.parametrize(("command", "status"), [("no-such-command", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_start_is_named_and_exits_as_in_a_shell(home, run, command, status):
    ran = finish(home, *run, command)

    assert ran.returncode == status and command in ran.stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the process", "to its group"])
def test_each_signal_reaches_the_command_once(home, run, send):
    process = home.start(*run, sys.executable, "-c", LISTENER)
    names = ["SIGUSR1", "SIGUSR2", "SIGQUIT", "SIGHUP", "SIGINT", "SIGALRM", "SIGWINCH", "SIGUSR1"]

    for count, name in enumerate(names, 1):
        send(process.pid, signal.Signals[name])
        wait_until(lambda: len(heard(process)) >= count, f"{name} arrives")  # noqa: B023

    assert home.has_node()
    assert process.stop() == 7
    assert heard(process) == names


def test_nohup_outlives_a_hang_up(home, run):
    script = "echo started; until [ -e ~/go ]; do sleep 0.05; done; echo | tpucache put key -"
    process = home.start("nohup", *run, "sh", "-c", script)

    os.killpg(process.pid, signal.SIGHUP)
    home.tell("go")

    assert process.wait() == 0


def test_sigkill_ends_the_command_and_then_the_node(home, run):
    process = home.start(*run, sys.executable, "-c", LISTENER)
    command = int(process.log().split()[1])

    process.signal(signal.SIGKILL)

    wait_until(lambda: state(command) == "Z", "the command has died")
    home.await_no_node()  # Although nobody has reaped the process.


def test_a_terminal_interrupts_suspends_and_resumes_the_command(home, run):
    (home.path / "listener.py").write_text(LISTENER)
    keyboard, terminal = pty.openpty()
    bash = ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    screen = bytearray()

    def press(keys, expected):
        start = len(screen)
        os.write(keyboard, keys.encode())

        def shown():
            while select.select([keyboard], [], [], 0)[0]:
                screen.extend(os.read(keyboard, 4096))
            return expected.encode() in screen[start:]

        wait_until(shown, f"the screen shows {expected}")

    with subprocess.Popen(bash, env=environment(home.variables), **streams) as shell:
        try:
            press(f"{' '.join(run)} {sys.executable} ~/listener.py\n", "started")
            press("\x03", "SIGINT")
            press("\x1a", "Stopped")
            press("bg; kill -USR1 %1\n", "SIGUSR1")
            press("kill %1; wait %1; echo status $?\n", "status 7")
        finally:
            shell.kill()
            os.close(keyboard)
            os.close(terminal)
    assert screen.count(b"SIGINT") == 1


def test_the_node_holds_none_of_the_callers_pipes(home):
    first, second = os.pipe()
    command = [BINARY, "run", "--", "bash", "-c", f"exec sleep 60 >&- 2>&- {second}>&-"]
    streams = {"stdout": second, "stderr": second, "pass_fds": [second]}

    with subprocess.Popen(command, env=environment(home.variables), **streams) as process:
        os.close(second)
        with open(first, "rb") as pipe:
            assert pipe.read() == b""
        assert home.has_node() and process.poll() is None
        process.kill()


def test_the_node_raises_its_own_limit_on_open_files(home):
    home.start("prlimit", "--nofile=64:4096", BINARY, "run", "sh", "-c", "echo started; sleep 60")

    (node,) = home.standbys()

    limits = Path(f"/proc/{node}/limits").read_text().splitlines()
    assert [line.split()[3:5] for line in limits if "open files" in line] == [["4096", "4096"]]


@pytest.mark.system
def test_what_a_container_stored_and_hit_outlives_it(home, run):
    finish(home, *CONTAINER, *run, "sh", "-c", "echo a | tpucache put key -", check=True)

    hit = finish(home, *CONTAINER, *run, "sh", "-c", "tpucache get key -o -; sleep 2; exit 5")

    assert (hit.returncode, hit.stdout, hit.stderr) == (5, "a\n", "")
    assert home.ask("status")["hits"] == home.ask("show", "key")["hits"] == 1


def test_a_given_address_is_passed_on_and_nothing_is_started(home):
    nobody = f"grpc://{free_address()}"

    printed = home.run("--addr", nobody, sh="printenv TPUCACHE_ADDR")

    assert printed.text.strip() == nobody
    assert list(home.path.iterdir()) == home.standbys() == []
