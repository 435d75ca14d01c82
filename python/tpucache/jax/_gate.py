"""TPUCACHE_MODE=require: a program that would have to be compiled raises instead."""

import fnmatch
import os
from collections.abc import Callable

from .._errors import NotFound
from . import _settings
from ._log import printable
from ._settings import Mode


class NotCached(NotFound):
    """A program would have to be compiled, and TPUCACHE_MODE is `require`."""

    __module__ = "tpucache.jax"


def forbids(name: str) -> bool:
    """`name` is a program's, which the user may give with or without JAX's `jit_`."""
    if _settings.disabled() or _settings.mode() is not Mode.REQUIRE:
        return False
    patterns = [it.strip() for it in os.environ.get("TPUCACHE_MAY_COMPILE", "").split(",")]
    names = name, name.removeprefix("jit_")
    return not any(fnmatch.fnmatchcase(it, pattern) for it in names for pattern in patterns)


def check(name: str, why: Callable[[], str]) -> None:
    if forbids(name):
        raise NotCached(
            f"{printable(name)} would have to be compiled, and TPUCACHE_MODE=require: "
            f"{printable(why())}. To allow that, name it in TPUCACHE_MAY_COMPILE"
        )
