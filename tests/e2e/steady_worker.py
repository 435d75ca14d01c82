"""Runs in a pod, and asks the cache for a new program twice a second.

It prints `stored KEY` when the cache has taken the program, and `alone KEY: WHY` when the worker
had to do without it. A program's bytes are its key, a thousand times.
"""

import itertools
import socket
import time

import tpucache

cache = tpucache.Client()
for number in itertools.count():
    key = f"{socket.gethostname()}/{number}"
    program = key.encode() * 1000
    try:
        cache.put(key, program)
        print("stored", key)
    except tpucache.Error as error:
        assert cache.get_or_compile(key, program.__bytes__) == program
        print(f"alone {key}: {error!r}")
    time.sleep(0.5)
