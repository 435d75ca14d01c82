"""What goes into JAX's key: how to hash it with corrections, and each part of it alone."""

import copy
import dataclasses
import functools
import hashlib
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .fit import src

_AUTOTUNE_DIRECTORY = "xla_gpu_per_fusion_autotune_cache_dir"
# What JAX sets, unasked, in place of XLA's defaults.
_USUAL_OPTIONS = {
    "memory_fitting_level": 29,
    "profile_version": -1,
    "use_shardy_partitioner": True,
}
# JAX sets this by the program's size.
_DERIVED_OPTION = "xla_detailed_logging"


@dataclasses.dataclass(frozen=True)
class Hashed:
    """All that a key depends on, but for the process's own versions and flags."""

    backend: Any
    module: Any
    options: Any
    devices: Any

    def key(self) -> str | None:
        key: str | None = src.compiler._get_cache_key(
            self.options, self.backend, self.module, self.devices
        )
        return key

    def on_rank_zero(self) -> "Hashed":
        devices = _devices_of_rank_zero(self.backend.local_device_count())
        return dataclasses.replace(self, devices=devices)

    @staticmethod
    def can_have_a_directory() -> bool:
        """Whether this JAX hashes the path of its cache directory."""
        return _is_hashed(_AUTOTUNE_DIRECTORY)

    @property
    def has_a_directory(self) -> bool:
        return self.can_have_a_directory() and bool(
            getattr(debug_options(self.options), _AUTOTUNE_DIRECTORY)
        )

    def in_directory(self, directory: str | None) -> "Hashed":
        """As it would be with that `jax_compilation_cache_dir`."""
        options = copy.deepcopy(self.options)
        path = src.compiler.pathlib.Path(directory) / _AUTOTUNE_DIRECTORY if directory else ""
        setattr(debug_options(options), _AUTOTUNE_DIRECTORY, str(path))
        return dataclasses.replace(self, options=options)

    def program_digest(self) -> str:
        drops_pointers = src.config.remove_custom_partitioning_ptr_from_cache_key.value
        if choices := getattr(src.cache_key, "IgnoreCallbacks", None):
            drops_pointers = choices.CUSTOM_PARTITIONING if drops_pointers else choices.NO
        return _digest(src.cache_key._hash_computation, self.module, drops_pointers)

    def options_digest(self) -> str:
        on_gpu = self.backend.platform == "gpu"
        return _digest(src.cache_key._hash_serialized_compile_options, self.options, on_gpu)

    def topology_digest(self) -> str:
        return _digest(src.cache_key._hash_accelerator_config, self.devices)

    def unusual_options(self) -> dict[str, object]:
        """The options that can be read and are not the defaults."""
        found: dict[str, object] = {}
        defaults = src.lib.xla_client.CompileOptions()
        for ours, theirs in zip(_levels(self.options), _levels(defaults), strict=True):
            for name in (name for name in dir(ours) if not name.startswith("_")):
                value = getattr(ours, name)
                usual = _USUAL_OPTIONS.get(name, getattr(theirs, name))
                if isinstance(value, int | float | str) and value != usual:
                    found[name] = value
        found.pop(_DERIVED_OPTION, None)
        found.update(self.options.env_option_overrides)
        return {name: value for name, value in found.items() if _is_hashed(name)}

    @staticmethod
    def custom_hook() -> str:
        return str(src.cache_key.custom_hook())


def debug_options(options: Any) -> Any:
    return options.executable_build_options.debug_options


def _levels(options: Any) -> list[Any]:
    return [options, options.executable_build_options, debug_options(options)]


def _is_hashed(option: str) -> bool:
    return f"--{option}" not in src.cache_key.xla_flags_to_exclude_from_cache_key


def _digest(hash_into: Callable[..., None], *arguments: Any) -> str:
    hasher = hashlib.sha256()
    hash_into(hasher, *arguments)
    return hasher.hexdigest()


@functools.cache
def _devices_of_rank_zero(count: int) -> Any:
    """A client outside any job has rank 0's topology, and that is all the key takes from these."""
    return np.array(src.lib.xla_client.make_cpu_client(num_devices=count).devices())


def hashed_xla_flags() -> list[str]:
    """The flags that JAX's key depends on."""
    flags: list[bytes] = []
    recorder = types.SimpleNamespace(update=flags.append)
    src.cache_key._hash_xla_flags(recorder, src.cache_key.get_flag_prefixes())
    return [flag.decode() for flag in flags]


def module_digest(module: Any) -> str:
    """Of the computation alone, without the source paths and pointers of this process."""
    choices = getattr(src.cache_key, "IgnoreCallbacks", None)
    canonical = src.cache_key._canonicalize_ir(module, choices.ALL if choices else True)
    return hashlib.sha256(canonical).hexdigest()
