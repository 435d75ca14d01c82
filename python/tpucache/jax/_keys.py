"""The keys that a program is looked for under."""

import json

import jax

from . import _settings
from ._internals import Hashed, Program

# The note in which `tpucache import` lists the spellings of the directory that an entry is from.
_IMPORTED_FROM = "jax_directories"
_MOST_DIRECTORIES = 64


class Keys:
    def __init__(self, program: Program) -> None:
        # Under profile-guided optimization JAX picks between keys of its own making.
        self._fixed = _settings.profile_guided()
        self._steps = program.corrections()[: 1 if self._fixed else None]
        corrected = (step.key() for step in reversed(self._steps[1:]))
        # The key with every correction, then those with fewer, down to JAX's own.
        self.all = list(dict.fromkeys(filter(None, (*corrected, program.jax_key))))
        self.own = self.all[0]

    @property
    def hashed(self) -> Hashed:
        """What went into `own`."""
        return self._steps[-1]

    @property
    def note_of_imports(self) -> str:
        """The note that `imported` goes by, or nothing if no key depends on a directory."""
        return _IMPORTED_FROM if Hashed.can_have_a_directory() and not self._fixed else ""

    def imported(self, notes: list[str]) -> list[str]:
        """The keys that the program had in the directories which these notes name."""
        directories = dict.fromkeys(path for note in notes for path in _paths(note))
        keys = (self.hashed.in_directory(it).key() for it in list(directories)[:_MOST_DIRECTORIES])
        return [key for key in dict.fromkeys(keys) if key and key not in self.all]

    def notes_for_export(self) -> dict[str, str]:
        """The name that plain JAX would look for in this job's directory, where that differs."""
        if self._fixed or not self._steps[0].has_a_directory or len(self.all) < 2:
            return {}
        directory = str(jax.config.values["jax_compilation_cache_dir"])
        return {"jax_directory": directory, "jax_directory_key": self.all[1]}


def _paths(note: str) -> list[str]:
    try:
        return [path for path in json.loads(note) if isinstance(path, str)]
    except (ValueError, TypeError):
        return []
