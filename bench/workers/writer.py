"""Answers `WRITE THREADS SECONDS ADDRESS,...` with the writes per second that it got through.

WRITE names a function of bench.writes. Each thread has one write in flight, and the threads are
dealt out over the addresses.
"""

import functools
import sys
import time

from bench import writes
from harness import in_parallel


@functools.cache
def connect(kind: str, address: str) -> writes.Write:
    write: writes.Write = getattr(writes, kind)(address)
    write(next(writes.fresh_numbers()))
    return write


def write_until(deadline: float, write: writes.Write) -> int:
    done = 0
    for number in writes.fresh_numbers():
        if time.perf_counter() > deadline:
            break
        write(number)
        done += 1
    return done


for line in sys.stdin:
    kind, threads, seconds, addresses = line.split()
    clients = [connect(kind, address) for address in addresses.split(",")]
    dealt = [clients[thread % len(clients)] for thread in range(int(threads))]
    start = time.perf_counter()
    counts = in_parallel(functools.partial(write_until, start + float(seconds)), dealt)
    print(sum(counts) / (time.perf_counter() - start))
