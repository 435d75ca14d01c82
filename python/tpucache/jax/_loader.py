"""Loads the programs of the job's last runs on a spare core, while Python is still tracing.

A program is handed over only to a lookup that has found the very same entry, for the same devices.
"""

import contextlib
import functools
import re
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._errors import Error
from .._native import Found
from . import _internals, _pack
from ._exit import before_exit
from ._internals import Executable, Program
from ._machine import MACHINE_NOTE, machine
from ._store import Store

# Of the serialized programs that are loaded and have not been asked for.
_MOST_BYTES = 256 << 20
# Those are dropped once none has been taken for this long.
_KEEP_SECONDS = 120
# How long a program may take to reach the node. After that, those behind it are left to the job.
_ARRIVAL_SECONDS = 30
_POLL_SECONDS = 0.02
_PATIENCE_AT_EXIT_SECONDS = 60
_PATIENCE_WITH_THE_NODE_SECONDS = 1

# An entry's uid, or the bytes of a program in a pack.
Origin = int | bytes


class _Guess(NamedTuple):
    key: str
    origin: Origin
    serialized: bytes
    devices: list[Any]


class _Loaded(NamedTuple):
    origin: Origin
    devices: list[Any]
    executable: Executable
    size: int


class Loader:
    """Loads for one back end, from the moment that it is made."""

    def __init__(self, store: Store, job: str, backend: Any) -> None:
        self._store = store
        self._changed = threading.Condition()
        self._loaded: dict[str, _Loaded] = {}
        self._loading: str | None = None
        # The keys that the job has come to, up to the end of the loading.
        self._passed: set[str] = set()
        self._stopped = False
        # Only the thread has the back end, which must be freed at exit.
        self._thread = threading.Thread(
            target=self._run, args=(job, backend), name="tpucache-loader", daemon=True
        )
        with contextlib.suppress(RuntimeError):  # Python is shutting down.
            self._thread.start()
            before_exit(self._finish)

    def take(self, key: str, origin: Origin, program: Program) -> Executable | None:
        with self._changed:
            if self._stopped:
                return None
            self._passed.add(key)
            self._changed.wait_for(lambda: self._loading != key)
            loaded = self._loaded.pop(key, None)
            self._changed.notify_all()
        is_same = loaded and (loaded.origin, loaded.devices) == (origin, list(program.devices))
        return loaded.executable if loaded and is_same and not program.host_callbacks else None

    def _finish(self) -> None:
        """A thread that is inside XLA when Python ends would abort the process."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._loading is None, _PATIENCE_AT_EXIT_SECONDS)
        self._thread.join(_PATIENCE_WITH_THE_NODE_SECONDS)

    def _run(self, job: str, backend: Any) -> None:
        with contextlib.suppress(Error, TypeError, ValueError):  # The job's own lookup will tell.
            for guess in self._guesses(job, backend):
                if not self._load(guess, backend):
                    break
        with self._changed:
            while self._loaded and not self._stopped and self._changed.wait(_KEEP_SECONDS):
                pass
            self._stopped = True
            self._loaded.clear()

    def _guesses(self, job: str, backend: Any) -> Iterator[_Guess]:
        devices = {device.id: device for device in backend.devices()}
        bundled = self._store.bundle.expected(job) if self._store.bundle else []
        for key in bundled or self._store.line.expected(job):
            if (found := self._once_here(key)) is None:
                if key in self._passed:
                    continue
                return
            if found.notes.get(MACHINE_NOTE) != machine(backend) or found.size > _MOST_BYTES:
                continue
            if _pack.INDEX_NOTE not in found.notes:
                ids = _ids(found.notes.get("key.devices", ""))
                if ids and set(ids) <= devices.keys():
                    yield _Guess(key, found.uid, found.read(), [devices[it] for it in ids])
            elif len(devices) == 1:  # A pack does not say which devices its programs are for.
                for name, small in _pack.decode(found.read()).items():
                    yield _Guess(name, small.serialized, small.serialized, list(devices.values()))

    def _once_here(self, key: str) -> Found | None:
        deadline = time.monotonic() + _ARRIVAL_SECONDS
        while not self._stopped and key not in self._passed and time.monotonic() < deadline:
            if found := self._store.in_bundle(key) or self._store.line.peek(key):
                return found
            time.sleep(_POLL_SECONDS)
        return None

    def _load(self, guess: _Guess, backend: Any) -> bool:
        """Returns whether to go on."""
        size, loaded = len(guess.serialized), None
        with self._changed:
            has_room = functools.partial(self._has_room_for, size)
            if not self._changed.wait_for(has_room, _KEEP_SECONDS) or self._stopped:
                return False
            is_here = any(it.process_index == backend.process_index() for it in guess.devices)
            if guess.key in self._passed or not is_here:
                return True
            self._loading = guess.key
        # It may need something that the job has yet to import, such as a custom call's target.
        with contextlib.suppress(Exception):
            executable = _internals.load_as_compiled(backend, guess.serialized, guess.devices)
            loaded = _Loaded(guess.origin, guess.devices, executable, size)
        with self._changed:
            self._loaded |= {guess.key: loaded} if loaded else {}
            self._loading = None
            self._changed.notify_all()
        return True

    def _has_room_for(self, size: int) -> bool:
        return self._stopped or size + sum(it.size for it in self._loaded.values()) <= _MOST_BYTES


def _ids(note: str) -> list[int]:
    """Reads `device 3`, `devices 0 to 7` or `devices 1, 0`. A list that was cut gives none."""
    if run := re.fullmatch(r"devices (\d{1,6}) to (\d{1,6})", note):
        return list(range(int(run[1]), int(run[2]) + 1))
    listed = re.fullmatch(r"devices? (\d+(?:, \d+)*)", note)
    return list(map(int, listed[1].split(", "))) if listed else []
