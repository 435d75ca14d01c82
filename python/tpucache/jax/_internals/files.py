"""The files of JAX's own cache directory."""

import functools
from dataclasses import dataclass
from typing import Any

from .fit import src
from .program import Program


@dataclass(frozen=True)
class DirectoryFiles:
    """The files of the cache directory that the user has set."""

    cache: Any

    @classmethod
    def of(cls, program: Program) -> "DirectoryFiles | None":
        cache = src.compilation_cache._get_cache(program.backend)
        return None if cache is None else cls(cache)

    def has(self, key: str) -> bool:
        return bool((self.cache._path / f"{key}-cache").exists())

    def read(self, key: str) -> bytes | None:
        content = self.cache.get(key)
        return None if content is None else src.compilation_cache.decompress_executable(content)

    def write(self, key: str, content: bytes, min_bytes: int) -> None:
        compressed = src.compilation_cache.compress_executable(content)
        if len(compressed) >= min_bytes:
            self.cache.put(key, compressed)


@functools.cache
def compression() -> str:
    """How this JAX compresses a directory's files, which the magic bytes of any one tell."""
    sample = src.compilation_cache.compress_executable(b"")
    return "zstd" if sample.startswith(b"\x28\xb5\x2f\xfd") else "zlib"
