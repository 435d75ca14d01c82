"""`make demo` tells a true story, and leaves nothing behind however it ends."""

import contextlib
import re
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from conformance import frameworks
from harness import REPOSITORY, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

DEMO = "import runpy; runpy.run_module('bench.demo', run_name='__main__')"


@pytest.fixture
def scratch():
    # pytest's own folders are too deep for a socket.
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def demo(cluster, scratch):
    env = {"TMPDIR": scratch, "PYTHONPATH": f"{REPOSITORY}:{REPOSITORY / 'tests'}"}
    frameworks.equinox(python=None)  # The demo will have no network to install it from.
    command = (sys.executable, "-u", "-c", DEMO)
    return cluster.spawn("demo", *command, env=env, enter=frameworks.ONLY_LOOPBACK)


def processes_of(scratch):
    """The demo and all that it started, which inherit its TMPDIR."""
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"TMPDIR={scratch}\0".encode() in environment.read_bytes():
                found.append(environment.parent.name)
    return found


def test_the_demo_compiles_once_then_hits_and_splits_the_warm_up(demo, scratch):
    assert demo.wait(600) == 0
    output = demo.log()

    compiled = [int(count) for count in re.findall(r" s +(\d+) compiled", output.split("2. A")[0])]
    plain, _, by_default, _, keeping_all, cold, *warm = compiled
    assert plain >= by_default > keeping_all == 0
    assert (cold, warm) == (plain, [0, 0, 0])
    assert len(re.findall(r"JAX's directory takes [\d.]+x as long, no cache [\d.]+x", output)) == 4
    shares = re.findall(r"(\d+) compiled", output.split("compile_all")[1])
    assert len(shares) > 1
    assert sum(map(int, shares)) == 6
    assert processes_of(scratch) == list(scratch.iterdir()) == []


def test_ctrl_c_leaves_nothing_behind(demo, scratch):
    wait_until(lambda: "No cache" in demo.log(), "the first scene has begun", 60)
    wait_until(lambda: len(processes_of(scratch)) >= 5, "its nodes and a job run")

    demo.signal(signal.SIGINT)

    assert demo.wait() == 130
    assert processes_of(scratch) == list(scratch.iterdir()) == []
