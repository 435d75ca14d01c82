"""trivial.py COUNT: compiles and runs that many one-line programs. Every job has hundreds."""

import sys

import jax
import numpy as np

increment = jax.jit(lambda x: x + 1)
for length in range(int(sys.argv[1])):
    increment(np.zeros(length + 1, np.float32)).block_until_ready()
