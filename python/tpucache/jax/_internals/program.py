"""A program on its way to the compiler, and what JAX can do with it."""

import io
import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .fit import parameters, src
from .key_inputs import KeyInputs, debug_options

Executable = Any

_GPU_PLATFORMS = ("gpu", "cuda", "rocm")


@dataclass(frozen=True)
class Program:
    """A program that JAX is about to look up."""

    name: str
    backend: Any
    module: Any
    options: Any
    # A `DeviceList`.
    devices: Any
    # The devices in the form that this JAX's key takes.
    hashed_devices: Any = None
    host_callbacks: Sequence[Any] = ()
    inside_a_compile: bool = False
    # Empty until JAX has made it.
    jax_key: str = ""

    @property
    def platform(self) -> str:
        return "gpu" if self.backend.platform in _GPU_PLATFORMS else str(self.backend.platform)

    @property
    def storable(self) -> bool:
        return not self.host_callbacks or "host_callbacks" in parameters("_cache_read")

    @property
    def loadable(self) -> bool:
        """False where the compile is for a slice that is not there."""
        return bool(self.backend.runtime_type != "compile_only_runtime")

    @property
    def spans_processes(self) -> bool:
        return not self.devices.is_fully_addressable

    @property
    def processes(self) -> set[int]:
        return {device.process_index for device in self.devices}

    @property
    def lacks_its_hosts_first_device(self) -> bool:
        return self.loadable and self.backend.local_devices()[0] not in self.devices

    @property
    def has_an_address_in_its_key(self) -> bool:
        """`custom_partitioning` writes the address of its Python callback into the program."""
        if src.config.remove_custom_partitioning_ptr_from_cache_key.value:
            return False
        # A process without such a callback is spared the search.
        partitioning = sys.modules.get("jax._src.custom_partitioning")
        if partitioning is None or not getattr(partitioning, "_sharding_callbacks", True):
            return False
        self.module.operation.write_bytecode(bytecode := io.BytesIO())
        return b"CustomSPMDPartitioning" in bytecode.getvalue()

    def options_given(self) -> list[str]:
        """The names of the options given to this compile alone, and `xla_dump_to` if it is set."""
        dump = ["xla_dump_to"] if debug_options(self.options).xla_dump_to else []
        return dump + [name for name, _ in self.options.env_option_overrides]

    def operations(self, limit: int) -> list[str]:
        """The names of the first `limit` operations."""
        return list(itertools.islice(_operations(self.module.operation), limit))

    def text(self) -> str:
        """The StableHLO with the place of each operation, but without its largest constants."""
        operation = self.module.operation
        return str(operation.get_asm(enable_debug_info=True, large_elements_limit=1 << 16))

    def corrections(self) -> list[KeyInputs]:
        """What JAX's own key hashes, and then the same with one more correction each."""
        steps = [KeyInputs(self.backend, self.module, self.options, self.hashed_devices)]
        if self.devices[0].platform == "cpu" and self.backend.process_index() != 0:
            steps.append(steps[-1].on_rank_zero())
        if steps[-1].has_a_directory:
            steps.append(steps[-1].in_directory(None))
        return steps

    def compile(self) -> Executable:
        return src.compiler.backend_compile_and_load(
            self.backend, self.module, self.devices, self.options, self.host_callbacks
        )

    def load(self, serialized: bytes) -> Executable:
        callbacks = [self.host_callbacks] if self.host_callbacks else []
        return self.backend.deserialize_executable(
            serialized, self.devices, self.options, *callbacks
        )

    def write_as_jax_would(self, executable: Executable, seconds: float) -> None:
        """Writes to JAX's cache object, by JAX's own rules and with its own messages."""
        callbacks = [self.host_callbacks] if "host_callbacks" in parameters("_cache_write") else []
        src.compiler._cache_write(
            self.jax_key, seconds, self.name, self.backend, executable, *callbacks
        )


def load_as_compiled(backend: Any, serialized: bytes, devices: Sequence[Any]) -> Executable:
    """Loads with the options that the executable was compiled with, which its key covers."""
    device_list = src.lib.xla_client.DeviceList(tuple(devices))
    return backend.deserialize_executable(serialized, device_list, None)


def _operations(parent: Any) -> Iterator[str]:
    for region in parent.regions:
        for block in region:
            for child in block:
                yield child.operation.name
                yield from _operations(child)
