"""one_host.py EXECUTABLE DIRECTORY: answers the name of a read or a write with its seconds."""

import itertools
import sys
import time
from pathlib import Path

from jax._src.lru_cache import LRUCache

import tpucache
from bench import jax_files

executable = Path(sys.argv[1]).read_bytes()
in_memory = bytearray(executable)
cache, directory = tpucache.Client(), LRUCache(sys.argv[2], max_size=-1)

READS = {
    "get": cache.get,
    "read_file": lambda key: jax_files.unpack(directory.get(key)),
    "copy": lambda _: bytes(in_memory),
}
WRITES = {
    "put": cache.put,
    "write_file": lambda key, value: directory.put(key, jax_files.pack(value)),
}


def timed_read(how: str) -> float:
    start = time.perf_counter()
    value = READS[how]("key")
    seconds = time.perf_counter() - start
    assert value == executable
    return seconds


def timed_write(how: str, number: int) -> float:
    value = number.to_bytes(8) + executable
    start = time.perf_counter()
    WRITES[how](f"key-{number}", value)
    return time.perf_counter() - start


for write in WRITES.values():
    write("key", executable)
for number, how in zip(itertools.count(), map(str.strip, sys.stdin)):
    print(timed_read(how) if how in READS else timed_write(how, number))
