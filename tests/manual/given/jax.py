"""A model's steps and their arguments."""

import jax
import numpy as np

step = jax.jit(lambda bucket: bucket @ bucket)
buckets = [np.eye(size) for size in (2, 4)]
train_step = jax.jit(lambda state, batch: state @ batch)
state = batch = np.eye(2)
