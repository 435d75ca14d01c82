"""What goes into JAX's key: how to hash it with corrections, and each part of it alone."""

import copy
import dataclasses
import enum
import functools
import hashlib
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .fit import find, parameters, src

# The caches of XLA's own that JAX can put into its directory, each under its option's name.
_XLA_CACHES = ("xla_gpu_kernel_cache_file", "xla_gpu_per_fusion_autotune_cache_dir")
# What JAX sets, unasked, in place of XLA's defaults.
_USUAL_OPTIONS = {
    "memory_fitting_level": 29,
    "profile_version": -1,
    "use_shardy_partitioner": True,
}
# What JAX hashes before each setting of a flag that has several.
_REPEAT = b"\0"
# JAX sets these by the program itself.
_DERIVED_OPTIONS = ("allow_spmd_sharding_propagation", "xla_detailed_logging")


@dataclasses.dataclass(frozen=True)
class KeyInputs:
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

    def on_rank_zero(self) -> "KeyInputs":
        devices = _devices_of_rank_zero(self.backend.local_device_count())
        return dataclasses.replace(self, devices=devices)

    @staticmethod
    def options_with_a_directory() -> list[str]:
        """The options that would put the path of a cache directory into this JAX's key."""
        enabled = src.config.persistent_cache_enable_xla_caches.value or ""
        return [it for it in _XLA_CACHES if (enabled == "all" or it in enabled) and is_hashed(it)]

    @property
    def has_a_directory(self) -> bool:
        directory = src.config.compilation_cache_dir.value
        return bool(directory and self.options_with_a_directory())

    def in_directory(self, directory: str | None) -> "KeyInputs":
        """The same inputs, as they would be with that `jax_compilation_cache_dir`."""
        options = copy.deepcopy(self.options)
        for name in self.options_with_a_directory():
            path = src.compiler.pathlib.Path(directory) / name if directory else ""
            setattr(debug_options(options), name, str(path))
        return dataclasses.replace(self, options=options)

    def program_digest(self) -> str:
        drops_pointers = src.config.remove_custom_partitioning_ptr_from_cache_key.value
        if choices := getattr(src.cache_key, "IgnoreCallbacks", None):
            drops_pointers = choices.CUSTOM_PARTITIONING if drops_pointers else choices.NO
        return _digest(src.cache_key._hash_computation, self.module, drops_pointers)

    def options_digest(self) -> str:
        # Without the device assignment where JAX strips that, as it has on CPU since 0.12.2.
        platforms = ("gpu",) if "devices" in parameters("compile_or_get_cached") else ("gpu", "cpu")
        strip = self.backend.platform in platforms
        return _digest(src.cache_key._hash_serialized_compile_options, self.options, strip)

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
                is_plain = isinstance(value, int | float | str | bytes | list | enum.Enum)
                if is_plain and value != usual and not name.startswith(_DERIVED_OPTIONS):
                    found[name] = value
        found.pop("env_option_overrides", None)
        found.update(self.options.env_option_overrides)
        return {name: value for name, value in found.items() if is_hashed(name)}

    @staticmethod
    def custom_hook() -> str:
        return str(src.cache_key.custom_hook())


def debug_options(options: Any) -> Any:
    return options.executable_build_options.debug_options


def _levels(options: Any) -> list[Any]:
    return [options, options.executable_build_options, debug_options(options)]


def is_hashed(option: str) -> bool:
    if (left_out := find("cache_key.xla_flags_to_exclude_from_cache_key")) is None:
        return not option.startswith("xla_dump_")
    return f"--{option}" not in left_out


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
    return [piece.decode() for piece in _pieces_of_flags() if piece != _REPEAT]


def keeps_order_of_flags() -> bool:
    """Whether JAX marks a repeated flag just now, and so hashes the repeats in their order."""
    return bool(find("cache_key._hash_xla_flags")) and _REPEAT in _pieces_of_flags()


def _pieces_of_flags() -> list[bytes]:
    pieces: list[bytes] = []
    recorder = types.SimpleNamespace(update=pieces.append)
    src.cache_key._hash_xla_flags(recorder, src.cache_key.get_flag_prefixes())
    return pieces


def module_digest(module: Any) -> str:
    """A digest of the computation alone, without the source paths and pointers of this process."""
    choices = getattr(src.cache_key, "IgnoreCallbacks", None)
    canonical = src.cache_key._canonicalize_ir(module, choices.ALL if choices else True)
    return hashlib.sha256(canonical).hexdigest()
