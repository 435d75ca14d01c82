"""trivial.py COUNT: runs that many one-line programs, and prints the time as JSON.

Every job has hundreds of these. They compile too quickly for any cache to store them.
It prints "ready", and starts the clock when a line comes on stdin.
"""

import json
import sys
import time

import jax
import numpy as np

count = int(sys.argv[1])
increment = jax.jit(lambda x: x + 1)
increment(np.float32(0))  # The first compile also starts XLA.
input("ready\n")
start = time.perf_counter()
for length in range(1, count + 1):
    increment(np.zeros(length, np.float32)).block_until_ready()
print(json.dumps({"seconds": time.perf_counter() - start}))
