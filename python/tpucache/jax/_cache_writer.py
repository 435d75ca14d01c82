"""Stores a compiled program: as an entry of its own, in a pack, or not at all."""

import jax

from .. import _values
from . import _settings
from ._cache import Cache
from ._internals import Executable, Program, files, reporting
from ._keys import Keys
from ._log import warn_once
from ._machine import MACHINE_NOTE, machine
from ._miss import Miss
from ._pack import SmallProgram
from ._settings import Mode


class CacheWriter:
    def __init__(self, program: Program, keys: Keys, cache: Cache, miss: Miss) -> None:
        self._program = program
        self._keys = keys
        self._cache = cache
        self._miss = miss

    def write(
        self, fresh: Executable, seconds: float, *, needed: bool, replaces: int | None
    ) -> bytes | None:
        """Returns the bytes of the program's entry, if it has one now.

        A program is `needed` if another process waits for it or it replaces an entry. It then gets
        an entry whatever the thresholds.
        """
        self._miss.threshold = 0 if needed else _settings.min_compile_seconds()
        small = seconds < self._miss.threshold
        if small and not _settings.keeps_small_programs():
            return None
        if not small and _settings.checks_contents():
            self._check(fresh)
        if _settings.mode() is Mode.READ_ONLY:
            self._miss.not_stored = "TPUCACHE_MODE=read-only"
        elif not self._cache.store.has_a_node or (serialized := self._serialize(fresh)) is None:
            pass
        elif not needed and len(serialized) < (least := _settings.min_entry_bytes()):
            self._miss.not_stored = f"{len(serialized)} bytes, under the threshold of {least}"
        elif small:
            self._pack(SmallProgram(serialized, seconds))
        elif self._put(serialized, seconds, replaces):
            return serialized
        return None

    def _serialize(self, fresh: Executable) -> bytes | None:
        try:
            return bytes(fresh.serialize())
        except Exception as error:
            if _settings.raises_errors():
                raise
            warn_once("serialize", f"{self._program.name} cannot be cached: {error}")
            self._miss.not_stored = f"it cannot be serialized: {error}"
            return None

    def _check(self, fresh: Executable) -> None:
        if (stored := self._cache.store.read(self._keys.own)) and (ours := self._serialize(fresh)):
            reporting.check_contents(self._keys.own, stored, ours)

    def _pack(self, small: SmallProgram) -> None:
        problem = self._cache.pack_writer(self._program.backend).add(self._keys.own, small)
        self._miss.not_stored, self._miss.packed = problem or "", not problem

    def _put(self, serialized: bytes, seconds: float, replaces: int | None) -> bool:
        notes = {**basic_notes(seconds), **self._keys.notes_for_export(), **self._miss.parts}
        notes[MACHINE_NOTE] = machine(self._program.backend)
        entry = _values.Entry([_values.Program(serialized, compiler_metadata=self._miss.sketch)])
        put = self._cache.store.put(self._keys.own, entry, notes, replaces)
        if isinstance(put, str):
            self._miss.not_stored = self._miss.not_stored or put
        return not isinstance(put, str)


def basic_notes(seconds: float) -> dict[str, str]:
    """The notes of every entry. `tpucache export` needs the first two to write JAX's file."""
    return {
        "compile_seconds": f"{seconds:.3f}",
        "compression": files.compression(),
        "jax": jax.__version__,
    }
