"""A job of 30 programs of about 1 MB each. It prints the seconds that it waited for them.

That is the time in JAX's lookups, less XLA's loading, whichever cache is behind them.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src import compiler
from jax._src.lib import _jax

spent = {"lookups": 0.0, "loads": 0.0}


def timed(what: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        try:
            return function(*args, **kwargs)
        finally:
            spent[what] += time.perf_counter() - start

    return call


def model(number: int) -> Callable[[Any], Any]:
    """Its table of random constants gives the executable a size that does not compress."""
    table = np.random.default_rng(number).standard_normal((512, 256), np.float32)

    def forward(x: Any) -> Any:
        for _ in range(8):
            x = jax.nn.gelu(jax.nn.standardize(x) @ table) @ table.T
        return x.sum()

    return jax.jit(jax.grad(forward))


compiler._cache_read = timed("lookups", compiler._cache_read)
_jax.Client.deserialize_executable = timed("loads", _jax.Client.deserialize_executable)
for number in range(30):
    model(number)(np.ones((1 + number, 512), np.float32)).block_until_ready()
print(spent["lookups"] - spent["loads"])
