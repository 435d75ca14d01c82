"""The event and the error that JAX's own cache reports, and that the plugin must report too."""

import jax.monitoring

from .fit import src


def count_miss() -> None:
    jax.monitoring.record_event("/jax/compilation_cache/cache_misses")


def check_contents(key: str, stored: bytes, fresh: bytes) -> None:
    if stored != fresh:
        message = f"tpucache's entry for {key} differs from the freshly compiled executable"
        raise src.compilation_cache.CacheVerificationError(message, key, stored, fresh)
