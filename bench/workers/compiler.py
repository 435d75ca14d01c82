"""Answers `shared|alone PREFIX COUNT` with how many of the programs it had to compile itself."""

import os
import sys
import time

import tpucache

cache = tpucache.Client()
compiled = 0


def compile_one() -> bytes:
    global compiled
    compiled += 1
    time.sleep(0.5)
    return os.urandom(1_000_000)


for line in sys.stdin:
    how, prefix, count = line.split()
    keys = [f"{prefix}/{number}" for number in range(int(count))]
    compiled = 0
    if how == "shared":
        values = cache.get_or_compile_all(dict.fromkeys(keys, compile_one))
    else:
        values = {key: compile_one() for key in keys}
    assert len(values) == len(keys)
    print(compiled)
