"""A GPT training step in plain JAX (unrolled layers, Adam, sharded over a 1-D mesh).

It is the reference workload: slow to compile, with executables of a realistic size.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

Tree = Any

# layers, width, heads, vocabulary, sequence length
SIZES = {
    "micro": (1, 32, 2, 64, 8),
    "narrow": (6, 32, 8, 64, 8),
    "tiny": (2, 128, 4, 1024, 64),
    "small": (6, 512, 8, 8192, 256),
    "gpt2": (12, 768, 12, 50304, 1024),
    "1b": (24, 2048, 16, 50304, 1024),
}


def abstract_inputs(size: str, mesh: Mesh) -> tuple[Tree, jax.ShapeDtypeStruct]:
    """Shapes and shardings of (state, tokens), enough to compile without data."""
    layers, width, _, vocabulary, length = SIZES[size]

    def array(shape: tuple[int, ...], dtype: type, spec: P) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))

    def weight(*shape: int) -> jax.ShapeDtypeStruct:
        return array(shape, jnp.float32, P("d") if len(shape) > 1 else P())

    layer = dict(
        norm1=weight(width),
        qkv=weight(width, 3 * width),
        out=weight(width, width),
        norm2=weight(width),
        up=weight(width, 4 * width),
        down=weight(4 * width, width),
    )
    params = dict(
        tokens=weight(vocabulary, width),
        positions=weight(length, width),
        norm=weight(width),
        layers=[dict(layer) for _ in range(layers)],
    )
    state = (params, params, params, array((), jnp.float32, P()))
    return state, array((mesh.size, length), jnp.int32, P("d"))


def inputs(size: str, mesh: Mesh) -> tuple[Tree, jax.Array]:
    """Seeded (state, tokens), the same in every process."""
    (params, _, _, step), tokens = abstract_inputs(size, mesh)
    rng = np.random.default_rng(0)

    def place(like: jax.ShapeDtypeStruct, values: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback(like.shape, like.sharding, lambda i: values[i])

    def random(like: jax.ShapeDtypeStruct) -> jax.Array:
        return place(like, (rng.normal(size=like.shape) * 0.02 + (like.ndim == 1)).astype("f4"))

    def zeros(tree: Tree) -> Tree:
        return jax.tree.map(lambda like: place(like, np.zeros(like.shape, "f4")), tree)

    state = (jax.tree.map(random, params), zeros(params), zeros(params), zeros(step))
    return state, place(tokens, rng.integers(0, SIZES[size][3], tokens.shape, dtype="i4"))


def make_loss(size: str, mesh: Mesh) -> Callable[[Tree, jax.Array], jax.Array]:
    """The forward pass (params, tokens) -> loss."""
    _, width, heads, _, length = SIZES[size]

    def by_batch(x: jax.Array) -> jax.Array:
        return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P("d")))

    def norm(x: jax.Array, gain: jax.Array) -> jax.Array:
        wide = x.astype(jnp.float32)
        scale = jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-6)
        return (wide * scale * gain).astype(x.dtype)

    def block(x: jax.Array, layer: Tree) -> jax.Array:
        qkv = jnp.split(norm(x, layer["norm1"]) @ layer["qkv"], 3, -1)
        q, k, v = (a.reshape(-1, length, heads, width // heads) for a in qkv)
        scores = jnp.einsum("bthd,bshd->bhts", q, k).astype(jnp.float32) / (width // heads) ** 0.5
        attention = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -1e30))
        mixed = jnp.einsum("bhts,bshd->bthd", attention.astype(x.dtype), v)
        x = by_batch(x + mixed.reshape(x.shape) @ layer["out"])
        return by_batch(x + jax.nn.gelu(norm(x, layer["norm2"]) @ layer["up"]) @ layer["down"])

    def loss(params: Tree, tokens: jax.Array) -> jax.Array:
        params = jax.tree.map(lambda a: a.astype(jnp.bfloat16), params)
        x = by_batch(params["tokens"][tokens] + params["positions"])
        for layer in params["layers"]:
            x = block(x, layer)
        logits = (norm(x, params["norm"]) @ params["tokens"].T).astype(jnp.float32)
        targets = jnp.roll(tokens, -1, 1)[..., None]
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), targets, -1).mean()

    return loss


def make_step(size: str, mesh: Mesh) -> jax.stages.Wrapped:
    """The jitted function (state, tokens) -> (state, loss)."""
    loss = make_loss(size, mesh)

    def train_step(state: Tree, tokens: jax.Array) -> tuple[Tree, jax.Array]:
        params, mean, variance, step = state
        step += 1
        value, grads = jax.value_and_grad(loss)(params, tokens)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
        variance = jax.tree.map(lambda v, g: 0.95 * v + 0.05 * g * g, variance, grads)

        def update(p: jax.Array, m: jax.Array, v: jax.Array) -> jax.Array:
            return p - 1e-3 * (m / (1 - 0.9**step)) / (jnp.sqrt(v / (1 - 0.95**step)) + 1e-8)

        return (jax.tree.map(update, params, mean, variance), mean, variance, step), value

    state, _ = abstract_inputs(size, mesh)
    shardings = (jax.tree.map(lambda a: a.sharding, state), NamedSharding(mesh, P()))
    return jax.jit(train_step, donate_argnums=0, out_shardings=shardings)
