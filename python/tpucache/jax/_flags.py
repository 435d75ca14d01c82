"""XLA's flags, and the cases in which JAX's key does not tell which of them are in force."""

import dataclasses
import hashlib
import json
import os
import sys
from collections import defaultdict
from pathlib import Path

from . import _internals

Words = tuple[str, ...]

_VARIABLES = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")
# MaxText sets these two in every run, whether or not it is asked for a dump.
_DUMP_OF_CHOSEN_PROGRAMS = frozenset({"xla_dump_to", "xla_dump_hlo_module_re"})


@dataclasses.dataclass(frozen=True)
class _Start:
    """The flags as a back end read them, which it does once."""

    words: Words
    # False if the plugin came later, and has only the process's first environment to go by.
    certain: bool = True


_start: _Start | None = None


def note_start() -> None:
    global _start
    _start = _start or _Start(_words())


def guess_start() -> None:
    """Guesses the flags that the back end read, if the plugin is installed after it has started.

    What XLA took from XLA_FLAGS is also in each program's options, so only libtpu's are in doubt.
    """
    global _start
    first = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    libtpu_args = next(
        (it.partition("=")[2] for it in first if it.startswith(f"{_VARIABLES[1]}=")), ""
    )
    _start = _Start(_words(**{_VARIABLES[1]: libtpu_args}), certain=False)


class Flags:
    """The flags of one compile."""

    def __init__(self) -> None:
        note_start()
        assert _start
        self._now, self._start = _words(), _start
        now, then = _hashed(self._now), _hashed(self._start.words)
        changed = _meaning(now) != _meaning(then)
        # JAX knows nothing of a value that follows its flag as a word of its own.
        apart = not all(word.startswith("-") for word in now)
        unordered = _order_matters(now) and (apart or not _internals.keeps_order_of_flags())
        # Added to the key, to tell these flags from others for which JAX makes the same one.
        self.correction = (
            json.dumps([_meaning(then), _meaning(now)]) if changed or unordered else ""
        )
        dump = {it for it in self._now + _start.words if _name(it) in _DUMP_OF_CHOSEN_PROGRAMS}
        is_whole = {_name(it) for it in dump if "=" in it} == _DUMP_OF_CHOSEN_PROGRAMS
        # Options that JAX's key lacks and ours has, so that only a job with the same ones hits.
        self.added_to_key = _DUMP_OF_CHOSEN_PROGRAMS if is_whole else frozenset()
        self.dump = json.dumps(sorted(dump)) if is_whole else ""
        # Whether a file under JAX's key may have been compiled with other flags.
        self.mislead_jax = unordered or (changed and self._start.certain)

    def names(self) -> list[str]:
        """The names of all flags that may be in force."""
        return [_name(word) for word in self._now + self._start.words if word.startswith("-")]

    def corrected(self, key: str) -> str:
        if not (apart := self.correction + self.dump):
            return key
        function, _, digest = key.rpartition("-")
        return f"{function}-{hashlib.sha256((digest + apart).encode()).hexdigest()}"


def _words(**instead: str) -> Words:
    values = (instead.get(name, os.environ.get(name, "")) for name in _VARIABLES)
    return (*" ".join(values).split(), *(it for it in sys.argv if it.startswith("--xla")))


def _name(word: str) -> str:
    """`--foo=1`, `-foo` and `--nofoo` all set foo."""
    name, has_value, _ = word.lstrip("-").partition("=")
    return name if has_value else name.removeprefix("no")


def _hashed(words: Words) -> Words:
    return tuple(word for word in words if _internals.is_hashed(_name(word)))


def _meaning(words: Words) -> list[tuple[str, list[str]]]:
    """Each flag's settings in their order, which is all that the order of the words decides."""
    settings, name = defaultdict(list), ""
    for word in words:
        name = _name(word) if word.startswith("-") else name  # Or the value of the flag before.
        settings[name].append(word)
    return sorted(settings.items())


def _order_matters(words: Words) -> bool:
    return any(len(set(settings)) > 1 for _, settings in _meaning(words))
