"""The keys that a program is looked for under."""

import json

import jax

from . import _settings
from ._flags import Flags
from ._internals import KeyInputs, Program

# The note in which `tpucache import` lists the spellings of the directory that an entry is from.
_IMPORTED_FROM = "jax_directories"
_MOST_DIRECTORIES = 64


class Keys:
    def __init__(self, program: Program) -> None:
        self.flags = Flags()
        # Under profile-guided optimization JAX picks between keys of its own making.
        self._fixed = _settings.profile_guided()
        self._steps = program.corrections()[: 1 if self._fixed else None]
        corrected = (step.key() for step in reversed(self._steps[1:]))
        # The key with every correction of what is hashed, then with fewer, down to JAX's own.
        jax_keys = list(dict.fromkeys(filter(None, (*corrected, program.jax_key))))
        # The key that the program is stored under.
        self.own = self.flags.corrected(jax_keys[0])
        # The keys to look for among the cache's entries.
        self.of_entries = (
            [self.own] if self.flags.correction else [*dict.fromkeys([self.own, *jax_keys])]
        )
        self._in_its_directory = jax_keys[:2][-1]
        # The keys to look for in JAX's own directory.
        self.of_files = [] if self.flags.mislead_jax else jax_keys

    @property
    def inputs(self) -> KeyInputs:
        """What went into `own`."""
        return self._steps[-1]

    @property
    def note_of_imports(self) -> str:
        """The name of the note that `imported` needs, or "" if no key depends on a directory."""
        usable = not self._fixed and not self.flags.correction
        return _IMPORTED_FROM if usable and KeyInputs.options_with_a_directory() else ""

    def imported(self, notes: list[str]) -> list[str]:
        """The keys that the program had in the directories which these notes name."""
        directories = dict.fromkeys(path for note in notes for path in _paths(note))
        keys = (self.inputs.in_directory(it).key() for it in list(directories)[:_MOST_DIRECTORIES])
        return [key for key in dict.fromkeys(keys) if key and key not in self.of_entries]

    def notes_for_export(self) -> dict[str, str]:
        """The name that plain JAX would look for in this job's directory, where that differs."""
        if self._fixed or not self._steps[0].has_a_directory or len(self.of_entries) < 2:
            return {}
        directory = str(jax.config.values["jax_compilation_cache_dir"])
        return {"jax_directory": directory, "jax_directory_key": self._in_its_directory}


def _paths(note: str) -> list[str]:
    try:
        return [path for path in json.loads(note) if isinstance(path, str)]
    except (ValueError, TypeError):
        return []
