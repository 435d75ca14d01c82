"""Work that must be done before the process ends."""

import atexit
import functools
import sys
from collections.abc import Callable
from typing import Any


def before_exit(finish: Callable[[], None]) -> None:
    """Runs `finish` at exit, possibly twice. Functions that were registered later run first."""
    atexit.register(finish)
    # A worker of multiprocessing may end by `os._exit`, after its finalizers.
    if (util := sys.modules.get("multiprocessing.util")) and util.process.parent_process():
        util.Finalize(None, finish, exitpriority=0)


def cached_for_each_backend(describe: Callable[[Any], str]) -> Callable[[Any], str]:
    """The cache lets go at exit. Only a back end that is freed then waits for its computations, and
    one that is still running when the process ends crashes it."""
    cached = functools.lru_cache(maxsize=16)(describe)
    atexit.register(cached.cache_clear)
    return cached
