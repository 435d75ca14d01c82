"""Passes `install()` on to the workers that `multiprocessing` starts by spawn or forkserver."""

import os
from typing import Any


def pass_on(addr: str | None, token: str | None) -> None:
    import multiprocessing

    from _tpucache_hook import Inheritance

    # Each new Process copies these settings, and has them sent to its worker through a pipe. The
    # environment would show a token to every other child, and miss a fork server that is running.
    process: Any = multiprocessing.current_process()
    process._config["tpucache"] = Inheritance(
        addr or os.environ.get("TPUCACHE_ADDR"), token or os.environ.get("TPUCACHE_TOKEN")
    )
