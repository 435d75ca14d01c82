"""Trains a small vision transformer in Equinox, with optax, and prints each step's loss.

It knows nothing of tpucache. The images are made up, so that nothing is downloaded.
"""

import argparse
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

SIDE, PATCH, CLASSES, WIDTH, HEADS, LAYERS, BATCH = 32, 4, 10, 128, 4, 2, 8


class Block(eqx.Module):
    attention_norm: eqx.nn.LayerNorm
    attention: eqx.nn.MultiheadAttention
    mlp_norm: eqx.nn.LayerNorm
    mlp: eqx.nn.MLP
    dropout: eqx.nn.Dropout

    def __init__(self, key: jax.Array) -> None:
        attention_key, mlp_key = jax.random.split(key)
        self.attention_norm = eqx.nn.LayerNorm(WIDTH)
        self.attention = eqx.nn.MultiheadAttention(HEADS, WIDTH, key=attention_key)
        self.mlp_norm = eqx.nn.LayerNorm(WIDTH)
        self.mlp = eqx.nn.MLP(WIDTH, WIDTH, 4 * WIDTH, 1, jax.nn.gelu, key=mlp_key)
        self.dropout = eqx.nn.Dropout(0.1)

    def __call__(self, x: jax.Array, key: jax.Array) -> jax.Array:
        normed = jax.vmap(self.attention_norm)(x)
        x += self.attention(normed, normed, normed)
        return x + self.dropout(jax.vmap(self.mlp)(jax.vmap(self.mlp_norm)(x)), key=key)


class VisionTransformer(eqx.Module):
    patches: eqx.nn.Conv2d
    positions: jax.Array
    blocks: list[Block]
    norm: eqx.nn.LayerNorm
    head: eqx.nn.Linear

    def __init__(self, key: jax.Array) -> None:
        patch_key, position_key, head_key, *block_keys = jax.random.split(key, 3 + LAYERS)
        self.patches = eqx.nn.Conv2d(3, WIDTH, PATCH, stride=PATCH, key=patch_key)
        self.positions = 0.02 * jax.random.normal(position_key, ((SIDE // PATCH) ** 2, WIDTH))
        self.blocks = [Block(key) for key in block_keys]
        self.norm = eqx.nn.LayerNorm(WIDTH)
        self.head = eqx.nn.Linear(WIDTH, CLASSES, key=head_key)

    def __call__(self, image: jax.Array, key: jax.Array) -> jax.Array:
        x = self.patches(image).reshape(WIDTH, -1).T + self.positions
        for block, block_key in zip(self.blocks, jax.random.split(key, LAYERS), strict=True):
            x = block(x, block_key)
        return self.head(self.norm(jnp.mean(x, axis=0)))


def cross_entropy(
    model: VisionTransformer, images: jax.Array, labels: jax.Array, key: jax.Array
) -> jax.Array:
    logits = jax.vmap(model)(images, jax.random.split(key, len(images)))
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


@eqx.filter_jit
def train_step(
    model: VisionTransformer,
    state: optax.OptState,
    images: jax.Array,
    labels: jax.Array,
    key: jax.Array,
) -> tuple[VisionTransformer, optax.OptState, jax.Array]:
    loss, grads = eqx.filter_value_and_grad(cross_entropy)(model, images, labels, key)
    updates, state = optimizer.update(grads, state, eqx.filter(model, eqx.is_array))
    return eqx.apply_updates(model, updates), state, loss


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path, help="the folder for the trained model")
parser.add_argument("--steps", type=int, default=5)
args = parser.parse_args()

key, model_key = jax.random.split(jax.random.key(0))
model = VisionTransformer(model_key)
optimizer = optax.adamw(3e-4)
state = optimizer.init(eqx.filter(model, eqx.is_array))

rng = np.random.default_rng(0)
for step in range(args.steps):
    images = rng.random((BATCH, 3, SIDE, SIDE), np.float32)
    labels = rng.integers(CLASSES, size=BATCH)
    key, step_key = jax.random.split(key)
    model, state, loss = train_step(model, state, images, labels, step_key)
    print(f"step {step}, loss: {float(loss)}")
eqx.tree_serialise_leaves(args.out / "model.eqx", model)
