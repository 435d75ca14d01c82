"""The look of the demo's output: plain when piped, with a little colour on a terminal."""

import os
import sys

_BOLD, _DIM = 1, 2
_COLOURS = {"hit": 32, "compiled": 33, "waited": 36}


def heading(text: str) -> None:
    print(f"\n{_styled(text, _BOLD)}", flush=True)


def note(text: str) -> None:
    print(_styled(text, _DIM), flush=True)


def outcome(word: str) -> str:
    return _styled(word, _COLOURS[word])


def _styled(text: str, code: int) -> str:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return f"\033[{code}m{text}\033[0m" if coloured else text
