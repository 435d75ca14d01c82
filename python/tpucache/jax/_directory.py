"""The user's own cache directory, kept in step so that leaving tpucache costs nothing."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from .._native import Found
from . import _internals, _settings
from ._internals import DirectoryFiles, Program
from ._journal import warn_once
from ._store import compile_seconds

# A file starts with the compile's seconds, big-endian.
_SECONDS_BYTES = 4

# Python waits for this thread at exit, so a short job still leaves its files.
_writer = ThreadPoolExecutor(1, "tpucache-directory")


def read(program: Program, key: str) -> tuple[bytes, float] | None:
    """The serialized executable and its compile time."""
    with _tolerated(strict=_settings.jax_flag("jax_raise_persistent_cache_errors")):
        if (files := DirectoryFiles.of(program)) and (content := files.read(key)):
            return content[_SECONDS_BYTES:], int.from_bytes(content[:_SECONDS_BYTES])
    return None


def write_later(program: Program, found: Found) -> None:
    """Leaves the file that JAX would have, had this process compiled instead of hitting.

    The directory may be a bucket, and a hit must not wait for one.
    """
    seconds = compile_seconds(found)
    if not _internals.is_first_process() or seconds < _settings.min_compile_seconds():
        return
    key, min_bytes = program.jax_key, _settings.min_entry_bytes()

    def write(files: DirectoryFiles) -> None:
        with _tolerated():
            if not files.has(key):
                header = int(seconds).to_bytes(_SECONDS_BYTES)
                files.write(key, header + found.read(verify=True), min_bytes)

    with _tolerated():
        if files := DirectoryFiles.of(program):
            _writer.submit(write, files)


@contextlib.contextmanager
def _tolerated(*, strict: bool = False) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each file system and each decompressor has errors of its own.
        if strict:
            raise
        warn_once("directory", f"cannot use JAX's cache directory: {error!r}")
