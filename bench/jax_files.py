"""The files of JAX's cache directory, made and read by JAX's own code."""

from jax._src import compilation_cache

assert compilation_cache.zstd or compilation_cache.zstandard, "JAX with zlib is a weak peer"


def pack(executable: bytes) -> bytes:
    with_time = compilation_cache.combine_executable_and_time(executable, 60)
    return compilation_cache.compress_executable(with_time)


def unpack(file: bytes) -> bytes:
    with_time = compilation_cache.decompress_executable(file)
    return compilation_cache.extract_executable_and_time(with_time)[0]
