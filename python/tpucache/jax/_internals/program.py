"""A program on its way to the compiler, and what JAX can do with it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .fit import parameters, src
from .hashed import Hashed, debug_options

Executable = Any


@dataclass(frozen=True)
class Program:
    """A program that JAX is about to look up."""

    name: str
    jax_key: str
    backend: Any
    module: Any
    devices: Any
    executable_devices: Any
    options: Any
    host_callbacks: Sequence[Any]
    inside_a_compile: bool

    @property
    def storable(self) -> bool:
        return not self.host_callbacks or "host_callbacks" in parameters("_cache_read")

    @property
    def loadable(self) -> bool:
        """False where the compile is for a slice that is not there."""
        return bool(self.backend.runtime_type != "compile_only_runtime")

    @property
    def spans_processes(self) -> bool:
        return not self.executable_devices.is_fully_addressable

    @property
    def asks_for_a_dump(self) -> bool:
        overrides = dict(self.options.env_option_overrides)
        return bool(debug_options(self.options).xla_dump_to or overrides.get("xla_dump_to"))

    def operations(self, limit: int) -> list[str]:
        """The names of the first `limit` operations."""
        return list(itertools.islice(_operations(self.module.operation), limit))

    def corrections(self) -> list[Hashed]:
        """What JAX's own key hashes, and then the same with one more correction each."""
        steps = [Hashed(self.backend, self.module, self.options, self.devices)]
        if self.backend.platform == "cpu" and self.backend.process_index() != 0:
            steps.append(steps[-1].on_rank_zero())
        if steps[-1].has_a_directory:
            steps.append(steps[-1].in_directory(None))
        return steps

    def compile(self) -> Executable:
        return src.compiler.backend_compile_and_load(
            self.backend, self.module, self.executable_devices, self.options, self.host_callbacks
        )

    def load(self, serialized: bytes) -> Executable:
        callbacks = [self.host_callbacks] if self.host_callbacks else []
        return self.backend.deserialize_executable(
            serialized, self.executable_devices, self.options, *callbacks
        )

    def write_as_jax_would(self, executable: Executable, seconds: float) -> None:
        """To the user's directory, if there is one, by JAX's own rules."""
        callbacks = [self.host_callbacks] if "host_callbacks" in parameters("_cache_write") else []
        src.compiler._cache_write(
            self.jax_key, seconds, self.name, self.backend, executable, *callbacks
        )


def _operations(parent: Any) -> Iterator[str]:
    for region in parent.regions:
        for block in region:
            for child in block:
                yield child.operation.name
                yield from _operations(child)
