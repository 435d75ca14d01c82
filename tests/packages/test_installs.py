"""Each way to install, tried in an empty environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import pytest

import outside
from conformance.jax_installs import built_wheel
from harness import REPOSITORY

# Building takes the time that it takes.
pytestmark = pytest.mark.timeout(3600)

# What is committed, which is all that a user of the URL gets.
GIT_URL = REPOSITORY.as_uri()
# Where the builds leave what they have compiled, without optimizing, for the next time.
KEPT = outside.TOOLS / "unoptimized"
UNOPTIMIZED = {"CARGO_PROFILE_RELEASE_OPT_LEVEL": "0", "CARGO_BUILD_BUILD_DIR": KEPT}
TRAIN = "import jax; print(int(jax.jit(lambda x: (x @ x).sum())(jax.numpy.ones((2, 2)))))"


class User:
    """Has a home folder, a virtual environment on PATH, and nothing of the checkout's."""

    def __init__(self, home: Path) -> None:
        self.home, self.prefix = home, home / "venv"
        venv.create(self.prefix, symlinks=True)

    def run(self, *command, **variables) -> subprocess.CompletedProcess[str]:
        env = {"HOME": self.home, "PATH": f"{self.prefix}/bin:{os.defpath}", **variables}
        done = subprocess.run(command, cwd=self.home, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def install(self, *command, **variables) -> None:
        """Runs with this machine's own settings, for its compilers and its package indexes."""
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run(command, cwd=self.home, env=env | variables, check=True)

    def pip_install(self, *what) -> None:
        pip = (sys.executable, "-m", "pip", "--python", self.prefix)
        self.install(*pip, "install", "-q", *what, **UNOPTIMIZED)

    def check_that_a_second_run_hits(self) -> None:
        """JAX is borrowed from the tests' environment, whose .pth files this does not load."""
        borrowed = str(metadata.distribution("jax").locate_file(""))
        (next(self.prefix.glob("lib/*/site-packages")) / "z_jax.pth").write_text(borrowed)
        (self.home / "train.py").write_text(TRAIN)
        settings = {
            "JAX_PLATFORMS": "cpu",
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "TPUCACHE_VERBOSE": "1",
        }
        command = ("tpucache", "run", "--", "python", "train.py")

        first, second = (self.run(*command, **settings) for _ in range(2))

        assert first.stdout == second.stdout == "8\n"
        assert "jit__lambda: compiled" in first.stderr and "jit__lambda: hit" in second.stderr


@pytest.fixture
def user(cluster):
    (cluster.directory / "home").mkdir()
    return User(cluster.directory / "home")


def test_the_wheel_is_all_that_a_single_host_needs(user):
    user.pip_install("--no-index", built_wheel())

    assert (user.prefix / "bin/tpucache").read_bytes().startswith(b"\x7fELF")
    version = user.run("python", "-c", "import tpucache; print(tpucache.__version__)").stdout
    assert user.run("python", "-m", "tpucache", "--version").stdout == f"tpucache {version}"
    user.check_that_a_second_run_hits()


@pytest.mark.slow
def test_pip_installs_from_the_git_url(user):
    user.pip_install(f"git+{GIT_URL}")

    user.check_that_a_second_run_hits()


@pytest.mark.slow
def test_pip_installs_from_the_python_folder_of_a_clone(user):
    user.install("git", "clone", "-q", GIT_URL, "clone")
    user.pip_install("./clone/python")
    shutil.rmtree(user.home / "clone")

    user.check_that_a_second_run_hits()


@pytest.mark.slow
def test_cargo_installs_from_the_git_url(user):
    # cargo takes its checkouts never to change, and would reuse the crates of an earlier commit.
    manifest = ("--manifest-path", REPOSITORY / "Cargo.toml")
    user.install("cargo", "clean", "-q", "--workspace", *manifest, "--target-dir", KEPT)
    quickly = ("--debug", "--target-dir", KEPT)
    install = ("cargo", "install", "-q", "--locked", "--root", user.prefix, *quickly)
    user.install(*install, "--git", GIT_URL, "tpucache")

    script = "echo value | tpucache put key - && tpucache get key"
    assert user.run("tpucache", "run", "--", "sh", "-c", script).stdout == "value\n"
