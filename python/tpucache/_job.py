"""This process's job: its name, and the word to the node that it is starting. This needs no JAX."""

import contextlib
import functools
import itertools
import os
import sys

from ._native import Client, PluginLine

# What Slurm calls a job that has no name of its own.
_UNNAMED_BY_SLURM = ("", "bash", "interactive", "sh", "sys/dashboard", "wrap", "zsh")


def name() -> str:
    """A name that the job's ranks share, and that its next run has too."""
    given = os.environ.get("TPUCACHE_JOB") or _of_ray() or _of_slurm() or _of_program()
    return given.encode(errors="replace").decode()


def client(addr: str | None, token: str | None) -> Client:
    """A job with a bundle, or behind a gate, has a node only if it is given an address."""
    stands_alone = os.environ.get("TPUCACHE_BUNDLE") or os.environ.get("TPUCACHE_MODE") == "require"
    if stands_alone and not (addr or os.environ.get("TPUCACHE_ADDR")):
        return PluginLine.client_without_a_node()
    return Client(addr, token)


@functools.cache
def expect(addr: str | None, token: str | None) -> None:
    """Has the node fetch what the job's last runs used. It returns at once."""
    off = os.environ.get("TPUCACHE_DISABLE", "") not in ("", "0")
    loads_nothing = os.environ.get("TPUCACHE_MODE") == "refresh"
    if not (off or loads_nothing or os.environ.get("TPUCACHE_PREFETCH") == "0"):
        PluginLine(client(addr, token), job := name()).expect(job)


def _of_ray() -> str:
    """Each of Ray's workers runs the same script, so only its job's id tells them apart."""
    job_id = os.environ.get("RAY_JOB_ID", "")
    if not job_id and _script() == "default_worker.py":
        with contextlib.suppress(Exception):  # The worker may have no job yet.
            job_id = sys.modules["ray"].get_runtime_context().get_job_id()
    return job_id and f"{os.environ.get('RAY_CLUSTER_NAME') or 'ray'}-{job_id}"


def _of_slurm() -> str:
    job = os.environ.get("SLURM_JOB_NAME", "")
    return "" if job in _UNNAMED_BY_SLURM or job.startswith("python") else job


def _of_program() -> str:
    if notebook := os.environ.get("JPY_SESSION_NAME"):
        return os.path.basename(notebook)
    # `__mp_main__` is the parent's script or module, while a worker of multiprocessing imports it.
    for main in ("__mp_main__", "__main__"):
        if spec := getattr(sys.modules.get(main), "__spec__", None):
            return str(spec.name).removesuffix(".__main__")
    if sys.argv[:1] == ["-m"]:  # The module's package is still being imported.
        words = itertools.dropwhile(lambda word: not word.startswith("-m"), sys.orig_argv)
        return next(words, "").removeprefix("-m") or next(words, "python")
    return _script() if _script() not in ("", "-", "-c") else "python"


def _script() -> str:
    return os.path.basename(sys.argv[0]) if sys.argv else ""
