"""Runs a script again and again. A function that prints "traced" shows when its Python has run."""

import json
import tempfile
import textwrap
from pathlib import Path

from harness import Node
from jax_plugin.processes import PATIENCE, Jax

VERSION = {"TPUCACHE_CODE_VERSION": "one", "TPUCACHE_AUDIT": 0}
OPENING = """\
import functools, os, sys
import jax, jax.numpy as jnp, numpy as np
VALUE, X = int(os.environ["VALUE"]), np.float32(1)
def scaled(x, by):
    print("traced")
    return x * by
def show(result):
    print(int(result))
"""


class Runs:
    """The processes are forked from one that has imported JAX, to save that time."""

    def __init__(self, jax: Jax, node: Node, *imports: str, **variables) -> None:
        self.node, self._home = node, jax.cluster.directory
        forks = Path(__file__).with_name("forks.py")
        self.parent = jax.start_bare(node, forks, *imports, **VERSION | variables)

    def script(self, source: str) -> "Script":
        path = Path(tempfile.mkdtemp(dir=self._home)) / "job.py"
        path.write_text(OPENING + textwrap.dedent(source))
        return Script(self, path)


class Script:
    """It has a job and a code version of its own. `VALUE` is read before any trace."""

    def __init__(self, runs: Runs, path: Path) -> None:
        self._runs, self.path, self.job = runs, path, path.parent.name

    def __call__(self, value: int = 2, **variables) -> list[str]:
        own = {"VALUE": value, "TPUCACHE_JOB": self.job, "TPUCACHE_CODE_VERSION": self.job}
        texts = {name: str(it) for name, it in (own | variables).items()}
        (parent := self._runs.parent).write_line(json.dumps([str(self.path), texts]))
        lines = [parent.read_line(PATIENCE)]
        while not lines[-1].startswith("exit "):
            lines.append(parent.read_line(PATIENCE))
        assert lines.pop() == "exit 0", parent.log()
        return lines

    def remembered(self, value: int = 2, **variables) -> list[str]:
        """Runs until it is skipped, and returns what it then prints."""
        first, second, third = (self(value, **variables) for _ in range(3))
        assert "traced" in first and first == second, self.traces()
        assert third == [line for line in first if line != "traced"], self.traces()
        return third

    def traces(self) -> list[tuple[str, str]]:
        """The fate and the reason of each trace of the latest run."""
        run = self._runs.node.cli("why", "--job", self.job, "--json").json()["latest_run"]
        return [(trace["fate"], trace["reason"]) for trace in run["traces"]]
