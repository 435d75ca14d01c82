"""Puts code of the plugin's around a function of JAX's."""

import functools
from collections.abc import Callable
from typing import Any

from .fit import find

# It takes the original, then the call's arguments.
Around = Callable[..., Any]


def wrap(name: str, around: Around) -> None:
    """Wraps the function that `jax._src` has under that dotted name, if it has one."""
    if (stock := find(name)) is None:
        return

    @functools.wraps(stock)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(stock, *args, **kwargs)

    owner, _, attribute = name.rpartition(".")
    setattr(find(owner), attribute, wrapper)
