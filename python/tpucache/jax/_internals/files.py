"""The files of JAX's own cache directory."""

import functools
import zlib
from typing import Any

import jax

from .fit import find, src


class Files:
    """The directory that is set just now. Every call may do I/O, and so may hang."""

    def __init__(self) -> None:
        self._settings = tuple(
            jax.config.values.get(f"jax_compilation_cache_{name}")
            for name in ("dir", "max_size", "check_contents")
        )

    def has(self, key: str) -> bool:
        return bool((self._cache._path / f"{key}-cache").exists())

    def read(self, key: str) -> bytes | None:
        content: bytes | None = self._cache.get(key)
        return content

    def write(self, key: str, content: bytes) -> None:
        self._cache.put(key, content)

    def remove(self, key: str) -> None:
        """JAX writes no file that is there already."""
        (self._cache._path / f"{key}-cache").unlink(missing_ok=True)

    @property
    def _cache(self) -> Any:
        # JAX would open its own under a lock that every compile takes, and might hang there.
        return find("compilation_cache._cache") or _open(*self._settings)


@functools.lru_cache(maxsize=1)
def _open(directory: str, *_other_settings: object) -> Any:
    return src.compilation_cache.get_file_cache(directory)[0]


def are_in_use() -> bool:
    return bool(jax.config.values["jax_compilation_cache_dir"] or find("compilation_cache._cache"))


def encode(serialized: bytes, seconds: float, *, quickly: bool = False) -> bytes:
    """A file's content. `quickly` spares the time of zlib, for one that is never written."""
    content = src.compilation_cache.combine_executable_and_time(serialized, int(seconds))
    if quickly and compression() == "zlib":
        return zlib.compress(content, level=0)
    return bytes(src.compilation_cache.compress_executable(content))


def decode(content: bytes) -> tuple[bytes, float]:
    """A file's serialized executable, and its compile time."""
    cache = src.compilation_cache
    serialized, seconds = cache.extract_executable_and_time(cache.decompress_executable(content))
    return serialized, seconds


@functools.cache
def compression() -> str:
    """How this JAX compresses a directory's files, which the magic bytes of any one tell."""
    sample = src.compilation_cache.compress_executable(b"")
    return "zstd" if sample.startswith(b"\x28\xb5\x2f\xfd") else "zlib"
