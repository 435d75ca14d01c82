"""Trains a small language model in Flax nnx, with optax and orbax, and prints each step's loss.

It knows nothing of tpucache. The text is made up, so that nothing is downloaded.
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax import nnx

VOCABULARY, LENGTH, WIDTH, HEADS, LAYERS, BATCH = 512, 64, 128, 4, 2, 8


class Block(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.attention_norm = nnx.LayerNorm(WIDTH, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(HEADS, WIDTH, decode=False, rngs=rngs)
        self.mlp_norm = nnx.LayerNorm(WIDTH, rngs=rngs)
        self.up = nnx.Linear(WIDTH, 4 * WIDTH, rngs=rngs)
        self.down = nnx.Linear(4 * WIDTH, WIDTH, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)

    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        x += self.attention(self.attention_norm(x), mask=mask)
        return x + self.dropout(self.down(nnx.gelu(self.up(self.mlp_norm(x)))))


class LanguageModel(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.tokens = nnx.Embed(VOCABULARY, WIDTH, rngs=rngs)
        self.positions = nnx.Embed(LENGTH, WIDTH, rngs=rngs)
        self.blocks = nnx.List([Block(rngs) for _ in range(LAYERS)])
        self.norm = nnx.LayerNorm(WIDTH, rngs=rngs)
        self.head = nnx.Linear(WIDTH, VOCABULARY, rngs=rngs)

    def __call__(self, tokens: jax.Array) -> jax.Array:
        x = self.tokens(tokens) + self.positions(jnp.arange(LENGTH))
        mask = nnx.make_causal_mask(tokens)
        for block in self.blocks:
            x = block(x, mask)
        return self.head(self.norm(x))


def next_token_loss(model: LanguageModel, text: jax.Array) -> jax.Array:
    logits = model(text[:, :-1])
    return optax.softmax_cross_entropy_with_integer_labels(logits, text[:, 1:]).mean()


@nnx.jit
def train_step(model: LanguageModel, optimizer: nnx.Optimizer, text: jax.Array) -> jax.Array:
    loss, grads = nnx.value_and_grad(next_token_loss)(model, text)
    optimizer.update(model, grads)
    return loss


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path, help="the folder for checkpoints")
parser.add_argument("--steps", type=int, default=5)
args = parser.parse_args()

model = LanguageModel(nnx.Rngs(0))
schedule = optax.warmup_cosine_decay_schedule(1e-4, 1e-3, warmup_steps=100, decay_steps=10_000)
adamw = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule))
optimizer = nnx.Optimizer(model, adamw, wrt=nnx.Param)

rng = np.random.default_rng(0)
with ocp.CheckpointManager(args.out.resolve()) as checkpoints:
    for step in range(args.steps):
        text = rng.zipf(1.3, (BATCH, LENGTH + 1)) % VOCABULARY
        print(f"step {step}, loss: {float(train_step(model, optimizer, text))}")
    checkpoints.save(args.steps, args=ocp.args.StandardSave(nnx.state(model, nnx.Param)))
