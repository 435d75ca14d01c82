"""Wraps JAX's way to its compiler, and hands each program to the plugin."""

import contextlib
import functools
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

from .fit import parameters, src
from .program import Executable, Program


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
    looked_up: bool = False
    handler: Handler | None = None
    cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)


_call: ContextVar[_Call | None] = ContextVar("tpucache.jax.call", default=None)


def intercept(
    handler_for: Callable[[Program], Handler | None], on_no_key: Callable[[], None]
) -> None:
    """Hooks JAX. A program that gets no handler takes JAX's own path.

    JAX makes no key, and so no lookup, where its caching is off.
    """

    def compile_or_get_cached(stock: Callable[[], Any], arguments: dict[str, Any]) -> Any:
        call = _Call(arguments, nested=_call.get() is not None)
        with call.cleanup:
            call.cleanup.callback(_call.reset, _call.set(call))
            executable = stock()
        if not call.looked_up:
            on_no_key()
        return executable

    def cache_read(stock: Callable[[], Any], arguments: dict[str, Any]) -> Any:
        if call := _call.get():
            call.looked_up = True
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
    stock, names = getattr(src.compiler, function), parameters(function)

    @functools.wraps(stock)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(
            lambda: stock(*args, **kwargs), dict(zip(names, args, strict=False), **kwargs)
        )

    setattr(src.compiler, function, wrapper)
