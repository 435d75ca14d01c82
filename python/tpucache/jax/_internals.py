"""Every private name of JAX's that the plugin depends on. No other module may use one.

Names are looked up when they are used, so this imports on any JAX; `misfit` says if it fits.
"""

import contextlib
import copy
import functools
import hashlib
import importlib
import inspect
import itertools
import operator
import types
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

Executable = Any

_src: Any = importlib.import_module("jax._src")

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
_AUTOTUNE_DIRECTORY = "xla_gpu_per_fusion_autotune_cache_dir"


def misfit() -> str | None:
    """What keeps the plugin from working with this JAX, if anything."""
    for name in (*(f"compiler.{function}" for function in _SIGNATURES), *_OTHER_NAMES):
        try:
            operator.attrgetter(name)(_src)
        except AttributeError:
            return f"it has no jax._src.{name}"
    for function, expected in _SIGNATURES.items():
        found = _parameters(function)
        if [name for name in found if name != "host_callbacks"] != expected.split():
            return f"jax._src.compiler.{function} takes ({', '.join(found)})"
    return None


@functools.cache
def _parameters(function: str) -> tuple[str, ...]:
    return tuple(inspect.signature(getattr(_src.compiler, function)).parameters)


@dataclass(frozen=True)
class Program:
    """A program that JAX is about to look up, and what JAX can do with it."""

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
        return not self.host_callbacks or "host_callbacks" in _parameters("_cache_read")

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
        return bool(_debug(self.options).xla_dump_to or overrides.get("xla_dump_to"))

    def operations(self, limit: int) -> list[str]:
        """The names of the first `limit` operations."""
        return list(itertools.islice(_operations(self.module.operation), limit))

    def keys(self) -> list[str]:
        """The key with every correction, then those with fewer, down to JAX's own."""
        keys, devices = [self.jax_key], self.devices
        key = _src.compiler._get_cache_key
        if self.backend.platform == "cpu" and self.backend.process_index() != 0:
            devices = _devices_of_rank_zero(self.backend.local_device_count())
            keys.insert(0, key(self.options, self.backend, self.module, devices))
        ignored = _src.cache_key.xla_flags_to_exclude_from_cache_key
        hashes_the_path = f"--{_AUTOTUNE_DIRECTORY}" not in ignored
        if hashes_the_path and getattr(_debug(self.options), _AUTOTUNE_DIRECTORY):
            options = copy.deepcopy(self.options)
            setattr(_debug(options), _AUTOTUNE_DIRECTORY, "")
            keys.insert(0, key(options, self.backend, self.module, devices))
        return list(dict.fromkeys(filter(None, keys)))

    def compile(self) -> Executable:
        return _src.compiler.backend_compile_and_load(
            self.backend, self.module, self.executable_devices, self.options, self.host_callbacks
        )

    def load(self, serialized: bytes) -> Executable:
        callbacks = [self.host_callbacks] if self.host_callbacks else []
        return self.backend.deserialize_executable(
            serialized, self.executable_devices, self.options, *callbacks
        )

    def write_as_jax_would(self, executable: Executable, seconds: float) -> None:
        """To the user's directory, if there is one, by JAX's own rules."""
        callbacks = [self.host_callbacks] if "host_callbacks" in _parameters("_cache_write") else []
        _src.compiler._cache_write(
            self.jax_key, seconds, self.name, self.backend, executable, *callbacks
        )


def _debug(options: Any) -> Any:
    return options.executable_build_options.debug_options


def _operations(parent: Any) -> Iterator[str]:
    for region in parent.regions:
        for block in region:
            for child in block:
                yield child.operation.name
                yield from _operations(child)


@functools.cache
def _devices_of_rank_zero(count: int) -> Any:
    """A client outside any job has rank 0's topology, and that is all the key takes from these."""
    return np.array(_src.lib.xla_client.make_cpu_client(num_devices=count).devices())


class Handler(Protocol):
    """Takes over one program. `compile` follows a `look_up` that found nothing."""

    def look_up(self) -> tuple[Executable, float] | None: ...
    def compile(self) -> Executable: ...
    def close(self) -> None: ...


@dataclass
class _Call:
    """One call of `compile_or_get_cached`, which alone sees the whole program."""

    arguments: dict[str, Any]
    nested: bool
    handler: Handler | None = None
    cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)


_call: ContextVar[_Call | None] = ContextVar("tpucache.jax.call", default=None)


def intercept(handler_for: Callable[[Program], Handler | None]) -> None:
    """Hooks JAX. A program that gets no handler takes JAX's own path."""

    def compile_or_get_cached(stock: Callable[[], Any], arguments: dict[str, Any]) -> Any:
        call = _Call(arguments, nested=_call.get() is not None)
        with call.cleanup:
            call.cleanup.callback(_call.reset, _call.set(call))
            return stock()

    def cache_read(stock: Callable[[], Any], arguments: dict[str, Any]) -> Any:
        if call := _call.get():
            call.handler = handler_for(_program(call, arguments))
        if not (call and call.handler):
            return stock()
        call.cleanup.callback(call.handler.close)
        return call.handler.look_up() or (None, None)

    def compile_and_write_cache(stock: Callable[[], Any], _: dict[str, Any]) -> Any:
        call = _call.get()
        return call.handler.compile() if call and call.handler else stock()

    _wrap("compile_or_get_cached", compile_or_get_cached)
    _wrap("_cache_read", cache_read)
    _wrap("_compile_and_write_cache", compile_and_write_cache)


def _program(call: _Call, read: dict[str, Any]) -> Program:
    return Program(
        name=read["module_name"],
        jax_key=read["cache_key"],
        backend=read["backend"],
        module=call.arguments["computation"],
        devices=call.arguments["devices"],
        executable_devices=read["executable_devices"],
        options=read["compile_options"],
        host_callbacks=call.arguments.get("host_callbacks", ()),
        inside_a_compile=call.nested,
    )


def _wrap(function: str, around: Callable[[Callable[[], Any], dict[str, Any]], Any]) -> None:
    stock, names = getattr(_src.compiler, function), _parameters(function)

    @functools.wraps(stock)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(
            lambda: stock(*args, **kwargs), dict(zip(names, args, strict=False), **kwargs)
        )

    setattr(_src.compiler, function, wrapper)


@dataclass(frozen=True)
class DirectoryFiles:
    """The files of the cache directory that the user has set."""

    cache: Any

    @classmethod
    def of(cls, program: Program) -> "DirectoryFiles | None":
        cache = _src.compilation_cache._get_cache(program.backend)
        return None if cache is None else cls(cache)

    def has(self, key: str) -> bool:
        return bool((self.cache._path / f"{key}-cache").exists())

    def read(self, key: str) -> bytes | None:
        content = self.cache.get(key)
        return None if content is None else _src.compilation_cache.decompress_executable(content)

    def write(self, key: str, content: bytes, min_bytes: int) -> None:
        compressed = _src.compilation_cache.compress_executable(content)
        if len(compressed) >= min_bytes:
            self.cache.put(key, compressed)


@functools.cache
def compression() -> str:
    """How this JAX compresses a directory's files, which the magic bytes of any one tell."""
    sample = _src.compilation_cache.compress_executable(b"")
    return "zstd" if sample.startswith(b"\x28\xb5\x2f\xfd") else "zlib"


def is_first_process() -> bool:
    return bool(_src.distributed.global_state.process_id == 0)


@functools.cache
def job_id() -> str | None:
    """A name that the processes of one `jax.distributed` job share with no other."""
    if (coordinator := _src.distributed.global_state.client) is None:
        return None
    with contextlib.suppress(RuntimeError):  # The first proposal stands and the rest are refused.
        coordinator.key_value_set("tpucache/job", uuid.uuid4().hex)
    return str(coordinator.blocking_key_value_get("tpucache/job", 60_000))


def hashed_xla_flags() -> list[str]:
    """The flags that JAX's key depends on."""
    flags: list[bytes] = []
    recorder = types.SimpleNamespace(update=flags.append)
    _src.cache_key._hash_xla_flags(recorder, _src.cache_key.get_flag_prefixes())
    return [flag.decode() for flag in flags]


def module_name(module: Any) -> str:
    return str(module.operation.attributes["sym_name"].value)


def module_digest(module: Any) -> str:
    """Of the computation alone, without the source paths and pointers of this process."""
    choices = getattr(_src.cache_key, "IgnoreCallbacks", None)
    canonical = _src.cache_key._canonicalize_ir(module, choices.ALL if choices else True)
    return hashlib.sha256(canonical).hexdigest()


def compiler_options(lowered: Any) -> dict[str, Any]:
    return dict(lowered._lowering._compiler_options_kvs)


def device_list(lowered: Any) -> Any:
    """The devices that the program is for, in order, or None if that is still open."""
    return lowered._lowering._device_list
