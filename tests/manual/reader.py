"""A reader of one page, who types its code in a checkout on a machine of their own.

Each block runs in a new sandbox, with loopback for a network, its own /tmp and /run, and all else
read-only. Files and variables last from one block to the next, and processes do not.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import outside
from harness import BINARY, REPOSITORY
from manual.pages import Page

HERE = Path(__file__).parent
CHECKOUT = ["charts", "cli", "crds", "examples", "manifests", "proto", "python", "tests"]


class Reader:
    def __init__(self, page: Page, scratch: Path, python: Path = Path(sys.executable)) -> None:
        self.page, self._scratch, self._python = page, scratch, python
        self.folder = scratch / "checkout"
        self.folder.mkdir()
        for name in [*CHECKOUT, "Containerfile"]:
            (self.folder / name).symlink_to(REPOSITORY / name)
        shutil.copy(HERE / "given/train.py", self.folder)

    def given(self, code: str, suffix: str) -> str:
        """Makes what `code` takes for granted: given/ has it by page, and by command."""
        names = dict.fromkeys([self.page.path.stem, *re.findall(r"tpucache (\w+)", code)])
        files = [HERE / "given" / (name + suffix) for name in names]
        return "".join(file.read_text() for file in files if file.exists())

    def type(self, code: str, place: str) -> list[list[str]]:
        """Runs shell code, and returns the commands in it that shell.sh set aside."""
        aside = self._scratch / "aside"
        aside.write_text("")
        # A block that starts no node of its own is written for someone who has one.
        node = "" if "tpucache serve" in code else "tpucache serve"
        script = [f"source {HERE}/shell.sh", node, self.given(code, ".sh"), code, "leave"]
        done = subprocess.run(
            [*self._sandbox(), "timeout", "100", "bash", "-c", "\n".join(script)],
            env=self._variables(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert done.returncode == 0, f"{place} fails:\n{done.stdout.decode(errors='replace')}"
        return [shlex.split(line) for line in aside.read_text().splitlines()]

    def _sandbox(self) -> list[str | Path]:
        return [
            outside.conda("bubblewrap", "bubblewrap") / "bin/bwrap",
            *("--unshare-all", "--die-with-parent", "--new-session"),
            *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
            *("--tmpfs", "/run", "--tmpfs", "/tmp"),
            *("--ro-bind", REPOSITORY, REPOSITORY),  # It may lie under /tmp.
            *("--bind", self._scratch, "/tmp/reader", "--chdir", "/tmp/reader/checkout"),
        ]

    def _variables(self) -> dict[str, str]:
        return {
            "HOME": "/tmp/reader",
            "PATH": f"{BINARY.parent}:{self._python.parent}:{os.defpath}",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "JAX_PLATFORMS": "cpu",
        }
