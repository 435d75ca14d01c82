"""The moments at which a process joins its job and starts a back end."""

from collections.abc import Callable
from typing import Any

from .fit import find
from .wrapping import wrap


def has_a_back_end() -> bool:
    return bool(find("xla_bridge._backends"))


def around_each_back_end(before: Callable[[], None], after: Callable[[Any], None]) -> None:
    """In a job, no process's back end is up until all have begun to start theirs."""

    def init_backend(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        before()
        backend = stock(*args, **kwargs)
        after(backend)
        return backend

    wrap("xla_bridge._init_backend", init_backend)
