"""Stands in for JAX's cache object, through which go the files of its directory."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np

from .fit import src
from .program import Executable, Program
from .stages import module_name
from .wrapping import wrap


class CacheObject(Protocol):
    def get(self, key: str) -> bytes | None: ...
    def put(self, key: str, content: bytes) -> None: ...


_stand_in: ContextVar[CacheObject | None] = ContextVar("tpucache.jax.cache", default=None)


def allow_stand_ins() -> None:
    wrap("compilation_cache._get_cache", lambda stock, *a, **k: _stand_in.get() or stock(*a, **k))


@contextlib.contextmanager
def replaced_by(cache: CacheObject) -> Iterator[None]:
    token = _stand_in.set(cache)
    try:
        yield
    finally:
        _stand_in.reset(token)


def follow(
    on_key: Callable[[Program | None], None],
    choose: Callable[[], CacheObject | None],
    on_load: Callable[[Executable], None],
) -> None:
    """Has JAX use the cache object that `choose` gives, if any, and relies on no signature."""

    def get_cache_key(stock: Callable[..., str], *args: Any, **kwargs: Any) -> str:
        on_key(_program_among([*args, *kwargs.values()]))
        return stock(*args, **kwargs)

    def get_executable_and_time(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = stock(*args, **kwargs)
        if isinstance(result, tuple) and result[0] is not None:
            on_load(result[0])
        return result

    wrap("compilation_cache.get_cache_key", get_cache_key)
    wrap("compilation_cache.get_executable_and_time", get_executable_and_time)
    wrap("compilation_cache._get_cache", lambda stock, *a, **k: choose() or stock(*a, **k))


def _program_among(arguments: list[Any]) -> Program | None:
    """Picks a program's parts out by their types, whatever their names and order."""

    def having(attribute: str) -> Any:
        return next(it for it in arguments if hasattr(it, attribute))

    try:
        device_list = src.lib.xla_client.DeviceList
        devices = next(it for it in arguments if isinstance(it, np.ndarray | device_list))
        return Program(
            name=module_name(module := having("operation")),
            backend=having("platform_version"),
            module=module,
            options=having("env_option_overrides"),
            devices=device_list(tuple(getattr(devices, "flat", devices))),
        )
    except (AttributeError, KeyError, StopIteration, TypeError):
        return None
