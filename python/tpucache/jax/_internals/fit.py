"""Whether this JAX has the private functions that the plugin cannot do without."""

import functools
import importlib
import inspect
import operator
from typing import Any

src: Any = importlib.import_module("jax._src")

# The parameters of the functions that are replaced or stood in for. Any other would carry a
# meaning that the plugin loses. Host callbacks moved between two of them, so they may be absent.
_SIGNATURES = {
    "compile_or_get_cached": "backend computation devices compile_options executable_devices "
    "pgle_profiler",
    "_cache_read": "module_name cache_key compile_options backend executable_devices",
    "_compile_and_write_cache": "backend computation executable_devices compile_options "
    "module_name cache_key",
    "_cache_write": "cache_key compile_time_secs module_name backend executable",
    "_get_cache_key": "options backend computation devices override_fdo_profile",
}
_OTHER_NAMES = (
    "cache_key._canonicalize_ir",
    "cache_key._hash_xla_flags",
    "cache_key.get_flag_prefixes",
    "cache_key.xla_flags_to_exclude_from_cache_key",
    "compilation_cache._get_cache",
    "compilation_cache.compress_executable",
    "compilation_cache.decompress_executable",
    "compiler.backend_compile_and_load",
    "distributed.global_state",
    "lib.xla_client.make_cpu_client",
)


def misfit() -> str | None:
    """What keeps the plugin from working with this JAX, if anything."""
    for name in (*(f"compiler.{function}" for function in _SIGNATURES), *_OTHER_NAMES):
        try:
            operator.attrgetter(name)(src)
        except AttributeError:
            return f"it has no jax._src.{name}"
    for function, expected in _SIGNATURES.items():
        found = parameters(function)
        if [name for name in found if name != "host_callbacks"] != expected.split():
            return f"jax._src.compiler.{function} takes ({', '.join(found)})"
    return None


@functools.cache
def parameters(function: str) -> tuple[str, ...]:
    return tuple(inspect.signature(getattr(src.compiler, function)).parameters)
