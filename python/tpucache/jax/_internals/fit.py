"""Whether this JAX has the private functions that the plugin needs, for all or part of its work."""

import functools
import importlib
import inspect
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax

src: Any = importlib.import_module("jax._src")

TESTED_VERSIONS = "0.10.2 to 0.12.2"

# With these, programs can be got and put through JAX's cache object.
_NAMES_FOR_ANY_USE = (
    "compilation_cache._get_cache",
    "compilation_cache.combine_executable_and_time",
    "compilation_cache.compress_executable",
    "compilation_cache.decompress_executable",
    "compilation_cache.extract_executable_and_time",
    "compilation_cache.get_file_cache",
)
# The parameters of the functions that are replaced or stood in for. Any other would carry a
# meaning that the plugin loses. Only some versions have those in brackets.
_SIGNATURES = {
    "compile_or_get_cached": "backend computation [devices] compile_options [host_callbacks] "
    "executable_devices pgle_profiler",
    "_cache_read": "module_name cache_key compile_options backend executable_devices "
    "[host_callbacks]",
    "_compile_and_write_cache": "backend computation executable_devices compile_options "
    "[host_callbacks] module_name cache_key",
    "_cache_write": "cache_key compile_time_secs module_name backend executable [host_callbacks]",
    "_get_cache_key": "options backend computation devices override_fdo_profile",
    "_is_executable_in_cache": "backend cache_key",
}
_NAMES_FOR_FULL_USE = (
    *(f"compiler.{function}" for function in _SIGNATURES),
    "cache_key._canonicalize_ir",
    "cache_key._hash_xla_flags",
    "cache_key.get_flag_prefixes",
    "cache_key.xla_flags_to_exclude_from_cache_key",
    "compilation_cache.CacheVerificationError",
    "compilation_cache.is_persistent_cache_enabled",
    "compiler.backend_compile_and_load",
    "distributed.global_state",
    "lib._jax.DistributedRuntimeClient.key_value_increment",
    "lib._jax.LoadedExecutable.serialize",
    "lib.xla_client.make_cpu_client",
    "xla_bridge._init_backend",
)


class Misfit(NamedTuple):
    problem: str
    # Whether programs can still be got and put through JAX's cache object.
    limited: bool

    def __str__(self) -> str:
        return (
            f"the plugin does not fit JAX {jax.__version__}, but {TESTED_VERSIONS}: {self.problem}"
        )


def misfit() -> Misfit | None:
    """What keeps the plugin from doing all of its work on this JAX, if anything."""
    if problem := _missing(_NAMES_FOR_ANY_USE):
        return Misfit(problem, limited=False)
    if problem := _missing(_NAMES_FOR_FULL_USE) or _unknown_signature():
        return Misfit(problem, limited=True)
    return None


def find(name: str) -> Any:
    """What `jax._src` has under that dotted name, or None."""
    try:
        return operator.attrgetter(name)(src)
    except AttributeError:
        return None


@functools.cache
def parameters(function: str) -> tuple[str, ...]:
    return tuple(inspect.signature(getattr(src.compiler, function)).parameters)


def _missing(names: Iterable[str]) -> str | None:
    return next((f"it has no jax._src.{name}" for name in names if find(name) is None), None)


def _unknown_signature() -> str | None:
    for function, known in _SIGNATURES.items():
        found = parameters(function)
        expected = [it.strip("[]") for it in known.split() if it[0] != "[" or it[1:-1] in found]
        if list(found) != expected:
            return f"jax._src.compiler.{function} takes ({', '.join(found)})"
    return None
