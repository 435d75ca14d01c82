"""The reader's own JAX program. It is quick to compile, and is stored all the same."""

import jax
import numpy as np

jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@jax.jit
def train_step(weights):
    return weights @ weights


print(train_step(np.eye(4)).shape)
