"""Whether a compiled program becomes an entry, and with which notes."""

import jax

from . import _internals, _settings
from ._internals import Executable, Program
from ._journal import warn_once
from ._keys import Keys
from ._miss import Miss
from ._settings import Mode
from ._store import Store


class NewEntry:
    def __init__(self, program: Program, keys: Keys, store: Store, miss: Miss) -> None:
        self._program = program
        self._keys = keys
        self._store = store
        self._miss = miss
        # The uid of an entry that must go, whatever the thresholds say.
        self.replaces: int | None = None

    @property
    def threshold(self) -> float:
        return _settings.min_compile_seconds() if self.replaces is None else 0

    def share(self, fresh: Executable, seconds: float) -> Executable:
        """Stores the executable if it is worth it, and returns the one to run.

        Ranks hang in their collectives if some run a fresh executable and others a loaded one.
        This rank cannot know what the others got, so it runs what they would have loaded.
        """
        program = self._program
        wanted = seconds >= self.threshold and self._may_write()
        if not program.storable or not (wanted or (program.loadable and program.spans_processes)):
            return fresh
        try:
            serialized = fresh.serialize()
            executable = program.load(serialized) if program.loadable else fresh
        except Exception as error:
            warn_once("serialize", f"{program.name} cannot be cached: {error}")
            self._miss.not_stored = f"it cannot be serialized and loaded: {error}"
            return fresh
        least = _settings.min_entry_bytes() if self.replaces is None else 0
        if wanted and len(serialized) < least:
            self._miss.not_stored = f"{len(serialized)} bytes, under the threshold of {least}"
        elif wanted:
            self.put(serialized, seconds)
        return executable

    def put(self, serialized: bytes, seconds: float) -> None:
        if not self._may_write():
            return
        # The first two are all that a file of JAX's directory has beside the executable.
        notes = {
            "compile_seconds": f"{seconds:.3f}",
            "compression": _internals.compression(),
            "jax": jax.__version__,
            **self._keys.notes_for_export(),
            **self._miss.parts,
        }
        problem = self._store.put(self._keys.own, serialized, notes, self.replaces)
        self._miss.not_stored = self._miss.not_stored or problem or ""

    def _may_write(self) -> bool:
        if read_only := _settings.mode() is Mode.READ_ONLY:
            self._miss.not_stored = "TPUCACHE_MODE=read-only"
        return not read_only
