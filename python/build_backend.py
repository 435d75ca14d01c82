"""Builds the package for pip: the `tpucache` program with cargo, then the wheel with maturin.

maturin alone builds either a module or a program. The two stay separate files, so that the command
starts without Python and a JAX worker does not load a whole node.
"""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import maturin

PACKAGE = Path(__file__).resolve().parent
WORKSPACE = PACKAGE.parent


def _build_program() -> None:
    # The folder is where wheel-data's link points. Naming no package keeps the features of a plain
    # `cargo build --release`, so that nothing which that has compiled is compiled again.
    build = ["cargo", "build", "--release", "--locked", "--bin", "tpucache", "--target-dir"]
    subprocess.run([*build, WORKSPACE / "target"], cwd=WORKSPACE, check=True)


def _in_package(hook: Callable[..., str], output: str, *arguments: Any, **options: Any) -> str:
    """pip may have been pointed at the workspace, and maturin goes by the working directory."""
    output = os.path.abspath(output)
    with contextlib.chdir(PACKAGE):
        return hook(output, *arguments, **options)


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: dict[str, Any] | None = None
) -> str:
    if not shutil.which("cargo"):
        raise SystemExit("building tpucache needs Rust, and cargo is not on PATH: see rustup.rs")
    hook = maturin.prepare_metadata_for_build_wheel
    return _in_package(hook, metadata_directory, config_settings)


def build_wheel(wheel_directory: str, *arguments: Any, **options: Any) -> str:
    _build_program()
    return _in_package(maturin.build_wheel, wheel_directory, *arguments, **options)


def build_editable(wheel_directory: str, *arguments: Any, **options: Any) -> str:
    _build_program()
    return _in_package(maturin.build_editable, wheel_directory, *arguments, **options)


def build_sdist(sdist_directory: str, config_settings: dict[str, Any] | None = None) -> str:
    """maturin's would lack the program's crates, and so could not be built."""
    raise SystemExit("tpucache's source is its repository: build a wheel, as with `make wheel`")
