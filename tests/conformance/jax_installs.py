"""Environments with one version of JAX each, and the tpucache wheel as a user would install it."""

import functools
import sys
from pathlib import Path

import outside

# 0.10.2 is the last that runs on Python 3.11. The others get their Python from conda-forge.
PYTHONS = {"0.8.1": "3.11", "0.10.2": "3.11", "0.11.2": "3.12", "0.12.2": "3.12"}

# Later ones take over a second to import on the NumPy of Python 3.11, in every process.
ML_DTYPES = "ml_dtypes<0.6; python_version < '3.12'"


@functools.cache
def python_with_jax(version: str) -> Path:
    running = f"{sys.version_info.major}.{sys.version_info.minor}"
    base = None if PYTHONS[version] == running else PYTHONS[version]
    python = outside.pip_environment(f"jax-{version}", f"jax=={version}", ML_DTYPES, python=base)
    outside.add_wheel(python, built_wheel())
    return python


def built_wheel() -> Path:
    wheels = list((outside.ROOT / "target/wheels").glob("tpucache-*.whl"))
    assert wheels, "there is no wheel in target/wheels: run `make conformance`"
    return max(wheels, key=lambda wheel: wheel.stat().st_mtime)
