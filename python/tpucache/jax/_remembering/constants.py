"""The arrays that a function closes over, which the newest JAX passes as hidden arguments."""

from typing import Any, NamedTuple

import jax
import numpy as np

from .comparable import Refusal

# They go into the record, which every run fetches.
_MOST_BYTES = 16 << 20


class Constant(NamedTuple):
    data: np.ndarray[Any, Any]
    # The generator, if it is an array of PRNG keys.
    generator: str | None

    def restored(self) -> Any:
        if self.generator:
            return jax.random.wrap_key_data(jax.numpy.asarray(self.data), impl=self.generator)
        return self.data


def copied(arrays: list[Any]) -> list[Constant]:
    if sum(array.nbytes for array in arrays) > _MOST_BYTES:
        raise Refusal(f"it closes over arrays of more than {_MOST_BYTES >> 20} MiB")
    with jax.transfer_guard("allow"):
        return list(map(_copied, arrays))


def _copied(array: Any) -> Constant:
    if jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key):
        return Constant(np.array(jax.random.key_data(array)), str(jax.random.key_impl(array)))
    return Constant(np.array(array), None)
