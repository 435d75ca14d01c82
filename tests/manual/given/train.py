"""The reader's own JAX program. It is quick to compile, and is stored all the same."""

import sys

import jax
import numpy as np

jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
rate = float(sys.argv[1]) if sys.argv[1:] else 0.01


@jax.jit
def train_step(weights):
    return weights - rate * weights @ weights


print(train_step(np.eye(4)).shape)
