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
WORKLOAD = ROOT / "tests/workload"
INSTALL_SECONDS = 900

# A jaxlib and a libtpu that were released for each other.
TPU_JAX = "jax==0.10.2"
LIBTPU = "libtpu==0.0.42.*"


def conda(name: str, *packages: str) -> Path:
    """The prefix of an environment with these conda-forge packages; programs are in its bin/."""
    # Asked even where they are installed, so that what another target left hides no missing mark.
    if not shutil.which("micromamba"):
        raise RuntimeError(f"{packages} need micromamba on PATH, and their test the mark `system`")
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


def release(commit: str = "78b893d") -> Path:
    """A folder with the programs of the last release in bin/, and its python/, charts/ and image/.

    They are built from this repository's history, without optimization.
    """

    def build(folder: Path) -> None:
        source, built = folder / "source", folder / "source/target/debug"
        source.mkdir(parents=True)
        _run("git", "-C", ROOT, "archive", "--output", folder / "source.tar", commit)
        _run("tar", "-C", source, "-xf", folder / "source.tar")
        # As under maturin, the module must not need this Python's shared library.
        pyo3 = (f"PYO3_PYTHON={sys.executable}", "PYO3_BUILD_EXTENSION_MODULE=1")
        cargo = ("env", "--chdir", source, *pyo3, "cargo", "build")
        packages = (f"--package=tpucache{suffix}" for suffix in ("", "-operator", "-python"))
        _run(*cargo, "--locked", "--config=profile.dev.debug=false", *packages)
        (folder / "bin").mkdir()
        for program in ("tpucache", "tpucache-operator"):
            shutil.move(built / program, folder / "bin")
        shutil.move(built / "lib_native.so", source / "python/tpucache/_native.abi3.so")
        for part in ("python", "charts", "image"):
            shutil.move(source / part, folder)
        shutil.rmtree(source)

    return _installed(f"release-{commit}", commit, build)


def seaweedfs() -> Path:
    """The program of a real S3 server."""
    return conda("seaweedfs", "seaweedfs=4.18") / "bin/weed"


def promtool() -> Path:
    """Prometheus's checker. Debian's package is only unpacked: installed, it starts a server."""

    def unpack(folder: Path) -> None:
        folder.mkdir()
        _run("env", "--chdir", folder, "apt-get", "download", "-qq", "prometheus")
        _run("dpkg-deb", "--extract", *folder.glob("*.deb"), folder)

    return _installed("prometheus", "Debian", unpack) / "usr/bin/promtool"


def libtpu() -> Path:
    """libtpu.so, off every import path: only tests/workload/without_network.sh may load it."""
    return pip_folder("libtpu", LIBTPU) / "libtpu/libtpu.so"


def with_libtpu(*command: str | Path) -> list[str]:
    """The command line that runs `command` with libtpu, and with no network but its loopback."""
    return [str(word) for word in (WORKLOAD / "without_network.sh", libtpu(), *command)]


def tpu_executable(size: str = "small", topology: str = "v5e:2x2") -> Path:
    """A file with tests/workload/gpt.py compiled for a TPU slice. The default is about 42 MB."""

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
    channel = ("--override-channels", "-c", "conda-forge")
    _run("micromamba", "create", "-q", "-y", "-p", prefix, *channel, *packages)


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, timeout=INSTALL_SECONDS)
