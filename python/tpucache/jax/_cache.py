"""The state that all programs of one process share: its client, run, log, packs and directory."""

import os
import threading
from collections.abc import Callable
from typing import Any

from .. import _job
from .._native import Client
from . import _bundle, _internals, _pack, _settings
from ._directory import Directory
from ._internals import Executable, Program
from ._loader import Loader, Origin
from ._log import ProgramLog
from ._pack_reader import PackReader
from ._pack_writer import PackWriter
from ._run import Run
from ._sharing import LeaseLimit
from ._store import Store


class Cache:
    def __init__(self, client: Client) -> None:
        self.log = ProgramLog(_settings.verbose, _settings.explains_misses)
        # Each is told of every executable that JAX is given, with the key that it is stored under.
        self.listeners: list[Callable[[Executable, Program, str], None]] = []
        self.connect(client)
        os.register_at_fork(after_in_child=lambda: self.connect(self.client))

    def connect(self, client: Client) -> None:
        """Starts afresh, as a forked child must too: it has none of its parent's threads."""
        self.client = client
        self.job = _job.name()
        self.store = Store(client, self.job, _bundle.open_bundle())
        self.run = Run(self.store.line, self.job)
        self.loaders: dict[str, Loader] = {}  # By platform.
        self.lease_limit = LeaseLimit()
        self.directory = Directory(self.store)
        self._lock = threading.Lock()
        self._readers: dict[str, PackReader] = {}
        self._writers: dict[str, PackWriter] = {}

    def load(
        self,
        program: Program,
        read: Callable[[], bytes],
        again: Callable[[], bytes | None],
        found_as: tuple[str, Origin] | None = None,
    ) -> Executable:
        """`again` lasts as long as the process, so it must keep neither bytes nor program alive."""
        stopwatch, loader = self.run.stopwatch, self.loaders.get(program.backend.platform)
        with stopwatch.timing("loading"):
            executable = loader.take(*found_as, program) if loader and found_as else None
        if executable is None:
            serialized = read()
            with stopwatch.timing("loading"):
                executable = program.load(serialized)
        _internals.note_source(executable, again)
        return executable

    def pack_reader(self, backend: Any) -> PackReader:
        with self._lock:
            if (family := _pack.family(backend)) not in self._readers:
                self._readers[family] = PackReader(self.store, family, self.run.used)
            return self._readers[family]

    def pack_writer(self, backend: Any) -> PackWriter:
        with self._lock:
            if (family := _pack.family(backend)) not in self._writers:
                store = Store(self.client, self.job, None, in_background=True)
                self._writers[family] = PackWriter(store, backend, self.run.used)
            return self._writers[family]
