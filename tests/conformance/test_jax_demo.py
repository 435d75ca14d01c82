"""`make demo` tells a true story, and leaves nothing behind however it ends."""

import contextlib
import re
import signal
import tempfile
from pathlib import Path

import pytest

from harness import REPOSITORY, wait_until

pytestmark = pytest.mark.slow

DEMO = "import runpy; runpy.run_module('demo', run_name='__main__')"


@pytest.fixture
def scratch():
    # pytest's own folders are too deep for a socket.
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def demo(cluster, scratch):
    env = {"TMPDIR": scratch, "PYTHONPATH": f"{REPOSITORY}:{REPOSITORY / 'tests'}"}
    return cluster.worker(None, DEMO, env=env)


def processes_of(scratch):
    """The demo and all that it started, which inherit its TMPDIR."""
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"TMPDIR={scratch}\0".encode() in environment.read_bytes():
                found.append(environment.parent.name)
    return found


def test_the_demo_compiles_once_then_hits_and_splits_the_warm_up(demo, scratch):
    output = "\n".join(demo.finish(timeout=280))

    outcomes = re.findall(r"host-.  (\w+) +first step", output)
    plain, cold, warm = outcomes[:3], outcomes[3:6], outcomes[6:]
    assert (plain.count("compiled"), cold.count("compiled"), warm) == (3, 1, ["hit"] * 6)
    shares = re.findall(r"(\d+) compiled", output.split("compile_all")[1])
    assert len(shares) > 1
    assert sum(map(int, shares)) == 6
    assert processes_of(scratch) == list(scratch.iterdir()) == []


def test_ctrl_c_leaves_nothing_behind(demo, scratch):
    wait_until(lambda: "Plain JAX" in demo.read_line(60), "the first scene has begun", 60)
    wait_until(lambda: len(processes_of(scratch)) >= 7, "its nodes and workers run")

    demo.signal(signal.SIGINT)

    assert demo.wait() == 130
    assert processes_of(scratch) == list(scratch.iterdir()) == []
