"""Outside software for the conformance tests and benchmarks, put under .tools/ on first use."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"
WORKLOAD = ROOT / "workload"
INSTALL_SECONDS = 900

# A jaxlib and a libtpu that were released for each other.
TPU_JAX = "jax==0.10.2"
LIBTPU = "libtpu==0.0.42.*"


def conda(name: str, *packages: str) -> Path:
    """The prefix of an environment with these conda-forge packages; programs are in its bin/."""
    return _installed(name, packages, lambda prefix: _create_conda_environment(prefix, *packages))


def pip_environment(name: str, *requirements: str, python: str | None = None) -> Path:
    """The interpreter of a virtual environment with these PyPI packages.

    `python` is a version such as "3.12", taken from conda-forge. The default is the running one.
    """

    def install(directory: Path) -> None:
        base = sys.executable
        if python:
            base = str(conda(f"python-{python}", f"python={python}") / "bin/python")
        _run(base, "-m", "venv", directory)
        _run(directory / "bin/python", "-m", "pip", "install", "-q", *requirements)

    return _installed(name, (python, requirements), install) / "bin/python"


def pip_folder(name: str, requirement: str) -> Path:
    """A folder with one PyPI package for the running Python, without its dependencies."""

    def install(folder: Path) -> None:
        _run(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", folder, requirement)

    return _installed(name, requirement, install)


def python_to_mount(name: str, python: str, *requirements: str, warm_up: str) -> Path:
    """The prefix of a Python with these PyPI packages, which needs nothing else but glibc.

    It is for read-only mounts, so `warm_up` is run once, to leave the bytecode that it needs.
    """

    def install(prefix: Path) -> None:
        _create_conda_environment(prefix, f"python={python}", "pip", "libstdcxx")
        _run(prefix / "bin/python", "-m", "pip", "install", "-q", "--no-compile", *requirements)
        _run(prefix / "bin/python", "-I", "-c", warm_up)

    return _installed(name, (python, requirements, warm_up), install)


def add_wheel(python: Path, wheel: Path) -> None:
    """Installs a wheel in a `pip_environment`, once: another run may be using its library."""

    def install(marker: Path) -> None:
        _run(python, "-m", "pip", "install", "-q", "--force-reinstall", "--no-deps", wheel)
        marker.mkdir()

    contents = hashlib.sha256(wheel.read_bytes()).hexdigest()
    _installed(f"{python.parents[1].name}/wheel", contents, install)


def seaweedfs() -> Path:
    """The program of a real S3 server."""
    return conda("seaweedfs", "seaweedfs=4.18") / "bin/weed"


def libtpu() -> Path:
    """libtpu.so, off every import path: it is for workload/without_network.sh alone to load."""
    return pip_folder("libtpu", LIBTPU) / "libtpu/libtpu.so"


def with_libtpu(*command: str | Path) -> list[str]:
    """The command line that runs `command` with libtpu, and with no network but its loopback."""
    return [str(word) for word in (WORKLOAD / "without_network.sh", libtpu(), *command)]


def tpu_executable(size: str = "small", topology: str = "v5e:2x2") -> Path:
    """A file with workload/gpt.py compiled for a TPU slice. The default is about 42 MB."""

    def compile_it(directory: Path) -> None:
        python = pip_environment("jax-for-libtpu", TPU_JAX)
        directory.mkdir()
        script = WORKLOAD / "tpu_executable.py"
        _run(*with_libtpu(python, script, size, topology, directory / "executable"))

    recipe = (TPU_JAX, LIBTPU, (WORKLOAD / "gpt.py").read_text())
    name = f"gpt-{size}-{topology.replace(':', '-')}"
    return _installed(name, recipe, compile_it) / "executable"


def stock_tensorflow() -> Path:
    """The folder with stock_lookup and stock_fingerprints, linked against TensorFlow's library."""
    sources = ROOT / "tests/conformance/stock-tensorflow"
    recipe = [source.read_text() for source in sorted(sources.iterdir())]
    return _installed("stock-tensorflow", recipe, lambda to: _run(sources / "build.sh", to))


def _installed(name: str, recipe: object, install: Callable[[Path], None]) -> Path:
    """.tools/NAME, made afresh unless `install` has already finished there for this recipe."""
    TOOLS.mkdir(exist_ok=True)
    directory = TOOLS / name
    wanted = hashlib.sha256(repr(recipe).encode()).hexdigest()
    # The stamp doubles as the lock, so that runs side by side install a tool once.
    with (TOOLS / f"{name}.stamp").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != wanted or not directory.exists():
            stamp.truncate(0)
            if directory.exists():
                shutil.rmtree(directory)
            print(f"installing {name} in {TOOLS}", file=sys.stderr)
            install(directory)
            stamp.write(wanted)
    return directory


def _create_conda_environment(prefix: Path, *packages: str) -> None:
    if not shutil.which("micromamba"):
        raise RuntimeError(f"micromamba is needed to install {packages}: put it on PATH")
    channel = ("--override-channels", "-c", "conda-forge")
    _run("micromamba", "create", "-q", "-y", "-p", prefix, *channel, *packages)


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, timeout=INSTALL_SECONDS)
