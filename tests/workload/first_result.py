"""first_result.py WORK: gets to one result, and prints how long that took after the imports.

WORK is gpt, linen or buckets. The models are deep, which makes tracing slow, and narrow, so that
two cores can run them. It knows nothing of tpucache.
"""

import json
import statistics
import sys
import time

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState

import gpt

WIDTH, VOCABULARY, STEADY_STEPS = 32, 64, 100


class Transformer(nn.Module):
    layers: int

    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(VOCABULARY, WIDTH)(tokens)
        mask = nn.make_causal_mask(tokens)
        for _ in range(self.layers):
            x += nn.SelfAttention(num_heads=2)(nn.LayerNorm()(x), mask=mask)
            x += nn.Dense(WIDTH)(nn.gelu(nn.Dense(4 * WIDTH)(nn.LayerNorm()(x))))
        return nn.Dense(VOCABULARY)(nn.LayerNorm()(x))


def restored(shapes):
    """Stands in for a checkpoint, which a restart reads into the shapes that it expects."""
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda it: (0.02 * rng.random(it.shape)).astype(it.dtype), shapes)


def gpt_steps():
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("d",))
    step, (state, tokens) = gpt.make_step("narrow", mesh), gpt.inputs("narrow", mesh)
    while True:
        state, loss = step(state, tokens)
        yield loss


def linen_steps():
    model, tokens = Transformer(24), np.arange(16, dtype="i4").reshape(2, 8)
    optimizer = optax.adamw(optax.warmup_cosine_decay_schedule(1e-4, 1e-3, 10, 1000))

    def create(key):
        params = model.init(key, tokens)
        return TrainState.create(apply_fn=model.apply, params=params, tx=optimizer)

    @jax.jit
    def train_step(state, tokens):
        def loss(params):
            logits = state.apply_fn(params, tokens)
            return optax.softmax_cross_entropy_with_integer_labels(logits, tokens).mean()

        value, grads = jax.value_and_grad(loss)(state.params)
        return state.apply_gradients(grads=grads), value

    state = restored(jax.eval_shape(create, jax.random.key(0)))
    while True:
        state, loss = train_step(state, tokens)
        yield loss


def bucket_steps():
    model, buckets = Transformer(8), [np.ones((1, 8 * size), "i4") for size in range(1, 11)]
    params = jax.device_put(restored(jax.eval_shape(model.init, jax.random.key(0), buckets[0])))

    @jax.jit
    def prefill(params, tokens):
        return jnp.max(model.apply(params, tokens)[0, -1])

    compiled = [prefill.lower(params, tokens).compile() for tokens in buckets]
    while True:
        yield compiled[0](params, buckets[0])


def timed(steps):
    start = time.perf_counter()
    return float(next(steps)), time.perf_counter() - start


steps = {"gpt": gpt_steps, "linen": linen_steps, "buckets": bucket_steps}[sys.argv[1]]()
first, seconds = timed(steps)
later = [timed(steps) for _ in range(STEADY_STEPS)]
steady = statistics.median(seconds for _, seconds in later)
print(json.dumps({"seconds": seconds, "steady": steady, "results": [first, later[-1][0]]}))
