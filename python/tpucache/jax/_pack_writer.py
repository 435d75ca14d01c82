"""Gathers the small programs that a process compiles, and stores them in packs from a thread."""

import itertools
import threading
import time
from collections.abc import Callable
from typing import Any

import jax

from . import _pack
from ._exit import before_exit
from ._machine import MACHINE_NOTE, machine
from ._pack import Pack, SmallProgram
from ._pack_reader import read_pack
from ._store import Store

_PROGRAMS_IN_A_PACK = 1000
_BYTES_IN_A_PACK = 8 << 20
_MOST_WAITING_BYTES = 64 << 20

# A pack is written once the job has gone this long without a new small program, so that a job
# that is killed loses few. The pause grows with each pack, so that no job writes many.
_FIRST_PAUSE_SECONDS = 0.5
_PAUSE_GROWTH = 1.5
_LONGEST_PAUSE_SECONDS = 300
# A job that never pauses has its pack written after this many pauses' time.
_MOST_PAUSES = 10
_PATIENCE_AT_EXIT_SECONDS = 5


class PackWriter:
    """Writes the packs of one family. Its thread runs only while programs wait."""

    def __init__(self, store: Store, backend: Any, on_use: Callable[[str], None]) -> None:
        """`on_use` is told the key of each pack that has one of the process's programs."""
        self._store = store
        self._on_use = on_use
        self._family, self._machine = _pack.family(backend), machine(backend)
        self._changed = threading.Condition()
        self._waiting: Pack = {}
        self._waiting_bytes = 0
        self._first_at = self._last_at = 0.0
        self._pause = _FIRST_PAUSE_SECONDS
        self._thread: threading.Thread | None = None
        before_exit(self.finish)

    def add(self, key: str, small: SmallProgram) -> str | None:
        """Returns at once, with the reason if the program is not kept."""
        with self._changed:
            if self._waiting_bytes + len(small.serialized) > _MOST_WAITING_BYTES:
                return f"over {_MOST_WAITING_BYTES >> 20} MiB of small programs would be waiting"
            self._last_at = time.monotonic()
            self._first_at = self._first_at if self._waiting else self._last_at
            self._waiting[key] = small
            self._waiting_bytes += len(small.serialized)
            if self._is_full():
                self._changed.notify()
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="tpucache-packs", daemon=True)
                try:
                    thread.start()
                except RuntimeError as error:  # Python is shutting down.
                    return str(error)
                self._thread = thread
        return None

    def finish(self) -> None:
        with self._changed:
            self._pause, thread = 0, self._thread
            self._changed.notify()
        if thread:
            thread.join(_PATIENCE_AT_EXIT_SECONDS)

    def _run(self) -> None:
        while programs := self._take_when_due():
            while programs:
                stored = self._write(_fitting(programs))
                programs = {key: small for key, small in programs.items() if key not in stored}

    def _take_when_due(self) -> Pack:
        with self._changed:
            while self._waiting and not self._is_full() and (left := self._seconds_left()) > 0:
                self._changed.wait(left)
            programs, self._waiting, self._waiting_bytes = self._waiting, {}, 0
            if programs:
                self._pause = min(self._pause * _PAUSE_GROWTH, _LONGEST_PAUSE_SECONDS)
            else:
                self._thread = None
            return programs

    def _is_full(self) -> bool:
        return len(self._waiting) >= _PROGRAMS_IN_A_PACK or self._waiting_bytes >= _BYTES_IN_A_PACK

    def _seconds_left(self) -> float:
        due = min(self._last_at + self._pause, self._first_at + _MOST_PAUSES * self._pause)
        return due - time.monotonic()

    def _write(self, pack: Pack) -> Pack:
        """Returns the programs that need no further try, the first among them.

        Replicas that start together all come to the same key. The first put wins, and the others
        go on with what that pack lacks.
        """
        first = next(iter(pack))
        key = _pack.key_of_pack(self._family, first)
        notes = {
            _pack.INDEX_NOTE: _pack.index(pack),
            "compile_seconds": f"{sum(small.compile_seconds for small in pack.values()):.3f}",
            "jax": jax.__version__,
            MACHINE_NOTE: self._machine,
        }
        value = _pack.encode(pack)
        put = self._store.put(key, value, notes)
        if isinstance(put, str):
            return pack
        self._on_use(key)
        if put.created:
            return pack
        if first in (theirs := read_pack(self._store, key) or {}):
            return theirs
        self._store.put(key, value, notes, replaces=put.uid)
        return pack


def _fitting(programs: Pack) -> Pack:
    """The first programs, as many as fit in one pack."""
    first = list(programs.items())[:_PROGRAMS_IN_A_PACK]
    before = itertools.accumulate((len(small.serialized) for _, small in first), initial=0)
    return dict(it for it, size in zip(first, before, strict=False) if size < _BYTES_IN_A_PACK)
