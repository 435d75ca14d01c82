"""Runs as many new one-line programs as each line of stdin says, and answers with the seconds.

Every job has hundreds of these. They compile too quickly for any cache to store them.
"""

import itertools
import sys
import time

import jax
import numpy as np

increment = jax.jit(lambda x: x + 1)
lengths = itertools.count(1)
for line in sys.stdin:
    start = time.perf_counter()
    for length in itertools.islice(lengths, int(line)):
        increment(np.zeros(length, np.float32)).block_until_ready()
    print(time.perf_counter() - start)
