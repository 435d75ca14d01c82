"""Runs the `tpucache` program to its end."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .process import DIE_WITH_PARENT, Argument, Variables, environment

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = REPOSITORY / "target" / "release" / "tpucache"


@dataclass(frozen=True)
class Outcome:
    """How a command ended. Its output may be a program, so that stays in bytes."""

    code: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return self.stdout.decode()

    def json(self) -> Any:
        return json.loads(self.stdout)


def cli(
    *arguments: Argument,
    stdin: bytes = b"",
    env: Variables | None = None,
    enter: Sequence[str] = (),
    expect: int | None = 0,
    timeout: float = 60,
) -> Outcome:
    """Run `tpucache ARGUMENTS`, and fail unless it exits with `expect` (None: with anything)."""
    words = [str(argument) for argument in arguments]
    done = subprocess.run(
        [*enter, *DIE_WITH_PARENT, str(BINARY), *words],
        input=stdin,
        env=environment(env),
        capture_output=True,
        timeout=timeout,
    )
    outcome = Outcome(done.returncode, done.stdout, done.stderr.decode(errors="replace"))
    if expect is not None and outcome.code != expect:
        command = " ".join(words)[:200]
        raise AssertionError(
            f"`tpucache {command}` exited with {outcome.code}, not {expect}:\n{outcome.stderr}"
        )
    return outcome
