"""Wraps JAX's way to its compiler, and hands each program to the plugin."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol

from .fit import parameters, src
from .program import Executable, Program
from .stages import module_name
from .wrapping import wrap

Stock = Callable[[], Any]
Arguments = dict[str, Any]


class Handler(Protocol):
    """Takes over one program. `compile` follows a `look_up` that found nothing."""

    def look_up(self) -> tuple[Executable, float] | None: ...
    def compile(self) -> Executable: ...
    def close(self) -> None: ...


class Listener(Protocol):
    """A program that it does not take, or gives no handler, goes JAX's own way."""

    def takes(self, program: Program) -> bool: ...
    def has(self, program: Program) -> bool: ...
    def handler(self, program: Program) -> Handler | None: ...
    def got_no_key(self) -> None: ...


@dataclasses.dataclass
class _Call:
    """One call of `compile_or_get_cached`, which alone sees the whole program."""

    program: Program
    taken: bool
    looked_up: bool = False
    handler: Handler | None = None
    cleanup: contextlib.ExitStack = dataclasses.field(default_factory=contextlib.ExitStack)


_call: ContextVar[_Call | None] = ContextVar("tpucache.jax.call", default=None)


def intercept(listener: Listener) -> None:
    def compile_or_get_cached(stock: Stock, arguments: Arguments) -> Any:
        program = _program(arguments)
        call = _Call(program, listener.takes(program))
        with call.cleanup:
            call.cleanup.callback(_call.reset, _call.set(call))
            executable = stock()
        if call.taken and not call.looked_up:
            listener.got_no_key()
        return executable

    def is_executable_in_cache(stock: Stock, arguments: Arguments) -> Any:
        if not ((call := _call.get()) and call.taken):
            return stock()
        return listener.has(dataclasses.replace(call.program, jax_key=arguments["cache_key"]))

    def cache_read(stock: Stock, arguments: Arguments) -> Any:
        if (call := _call.get()) and call.taken:
            key, options = arguments["cache_key"], arguments["compile_options"]
            program = dataclasses.replace(call.program, jax_key=key, options=options)
            call.looked_up, call.handler = True, listener.handler(program)
        if not (call and call.handler):
            return stock()
        call.cleanup.callback(call.handler.close)
        return call.handler.look_up() or (None, None)

    def compile_and_write_cache(stock: Stock, _: Arguments) -> Any:
        call = _call.get()
        return call.handler.compile() if call and call.handler else stock()

    _wrap("compile_or_get_cached", compile_or_get_cached)
    _wrap("_is_executable_in_cache", is_executable_in_cache)
    _wrap("_cache_read", cache_read)
    _wrap("_compile_and_write_cache", compile_and_write_cache)
    wrap("compilation_cache.is_persistent_cache_enabled", _enabled_for_explanations)


def before_each_compile(check: Callable[[str], None]) -> None:
    """Tells `check` the name of each program that reaches XLA, by whichever way and on any JAX."""

    def backend_compile(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        modules = [it for it in (*args, *kwargs.values()) if hasattr(it, "operation")]
        check(module_name(modules[0]) if modules else "a program")
        return stock(*args, **kwargs)

    wrap("compiler.backend_compile_and_load", backend_compile)
    wrap("compiler.backend_compile", backend_compile)


def _enabled_for_explanations(stock: Stock) -> bool:
    """JAX explains its misses only where it believes that there is a cache."""
    call = _call.get()
    return bool(stock() or (call and call.handler and src.config.explain_cache_misses.value))


def _program(arguments: Arguments) -> Program:
    return Program(
        name=module_name(arguments["computation"]),
        backend=arguments["backend"],
        module=arguments["computation"],
        options=arguments["compile_options"],
        devices=arguments["executable_devices"],
        hashed_devices=arguments.get("devices", arguments["executable_devices"]),
        host_callbacks=arguments.get("host_callbacks", ()),
        inside_a_compile=_call.get() is not None,
    )


def _wrap(function: str, around: Callable[[Stock, Arguments], Any]) -> None:
    names = parameters(function)

    def by_name(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        arguments = dict(zip(names, args, strict=False), **kwargs)
        return around(functools.partial(stock, *args, **kwargs), arguments)

    wrap(f"compiler.{function}", by_name)
