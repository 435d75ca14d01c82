"""The user's own cache directory, kept up to date so that the job stays warm without tpucache.

It may be a bucket, a dead mount or under another's lock. So other threads do all of its I/O, and
the job waits for them for ten seconds in all.
"""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from .._native import PluginLine
from . import _internals, _settings
from ._exit import before_exit
from ._internals import files
from ._log import printable, warn_once
from ._store import Store

T = TypeVar("T")

_PATIENCE_SECONDS = 10
# After this much waiting, trivial programs are no longer read, to leave time for the costly ones.
_PATIENCE_FOR_TRIVIAL_SECONDS = 2
_MOST_QUEUED_WRITES = 256


class Directory:
    """Its `get` and `put` are those of JAX's cache object."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._waited = _Stopwatch()
        self._writes: queue.Queue[Callable[[], None]] = queue.Queue(_MOST_QUEUED_WRITES)
        self._last_write: Future[None] | None = None

    @property
    def usable(self) -> bool:
        return files.are_in_use() and self._waited.seconds < _PATIENCE_SECONDS

    def get(self, key: str, *, trivial: bool = False) -> bytes | None:
        if not self.usable or (trivial and self._waited.seconds > _PATIENCE_FOR_TRIVIAL_SECONDS):
            return None
        directory = files.Files()
        read, result = _task(lambda: self._read(directory, key))
        with tolerated():
            threading.Thread(target=read, name="tpucache-directory", daemon=True).start()
            return self._wait_for(result)
        return None

    def put(self, key: str, content: bytes) -> None:
        directory = files.Files()
        result = self._write_later(lambda: directory.write(key, content))
        if result and (_settings.raises_errors() or _settings.checks_contents()):
            self._wait_for(result)

    def put_after_hit(self, key: str, seconds: float, read: Callable[[], bytes]) -> None:
        """Leaves the file that JAX would have, had this process compiled instead of hitting."""
        if not _internals.is_first_process() or seconds < _settings.min_compile_seconds():
            return
        directory, min_bytes = files.Files(), _settings.min_entry_bytes()

        def write() -> None:
            if self._store.has_blocks():
                self._read(directory, key)
            if (
                not directory.has(key)
                and len(content := files.encode(read(), seconds)) >= min_bytes
            ):
                directory.write(key, content)

        self._write_later(write)

    def _read(self, directory: files.Files, key: str) -> bytes | None:
        """A file with blocked bytes is removed, so that a good one can take its place."""
        if not (content := directory.read(key)) or not self._store.has_blocks():
            return content
        if (reason := self._store.why_blocked(PluginLine.digest(files.decode(content)[0]))) is None:
            return content
        warn_once(
            f"blocked {key}", f"{key} in JAX's cache directory is blocked: {printable(reason)}"
        )
        directory.remove(key)
        return None

    def _write_later(self, write: Callable[[], None]) -> Future[None] | None:
        if not self.usable:
            return None
        task, result = _task(write)
        result.add_done_callback(_warn_if_failed)
        with self._lock, tolerated():
            if self._last_write is None:
                threading.Thread(target=self._write, name="tpucache-directory", daemon=True).start()
                before_exit(self._finish)
            self._writes.put_nowait(task)
            self._last_write = result
            return result
        return None

    def _write(self) -> None:
        while True:
            self._writes.get()()

    def _finish(self) -> None:
        if self._last_write:
            try:
                self._wait_for(self._last_write)
            except Exception as error:
                _warn(error)

    def _wait_for(self, result: Future[T]) -> T:
        with self._waited.running():
            wait([result], max(_PATIENCE_SECONDS - self._waited.seconds, 0))
        if not result.done():
            raise TimeoutError(f"it has held the job up for {_PATIENCE_SECONDS} s, and is given up")
        return result.result()


@contextlib.contextmanager
def tolerated() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each file system and each decompressor has errors of its own.
        if _settings.raises_errors():
            raise
        _warn(error)


def _warn(error: BaseException) -> None:
    warn_once("directory", f"cannot use JAX's cache directory: {error!r}")


def _warn_if_failed(result: Future[None]) -> None:
    if error := result.exception():
        _warn(error)


def _task(work: Callable[[], T]) -> tuple[Callable[[], None], Future[T]]:
    """Wraps `work` for a daemon thread. Python would wait at exit for an executor's thread."""
    result: Future[Any] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    return run, result


class _Stopwatch:
    """Measures the time in which any thread waits, so that overlapping waits count once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads = 0
        self._total = self._since = 0.0

    @property
    def seconds(self) -> float:
        with self._lock:
            return self._total + (time.monotonic() - self._since if self._threads else 0)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._lock:
            now = time.monotonic()
            self._total += now - self._since if self._threads else 0
            self._threads, self._since = self._threads + change, now
