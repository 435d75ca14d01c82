"""Training jobs in other people's frameworks, for the tests, the benchmarks and the demo.

Each framework installs itself under .tools on first use. Its jobs get this checkout's plugin as
`make build` gives it to .venv, so they never run a stale wheel.
"""

import os
import platform
import re
import select
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import outside
from harness import Cluster, Node
from harness.process import Argument, Variables

PACKAGE = outside.ROOT / "python"
PATIENCE_SECONDS = 300

# The newest JAX needs a later Python than the oldest that tpucache supports.
PYTHON = "3.13"
# Without it, JAX compresses its cache directory with the slower zlib.
ZSTD = "zstandard"
# Flax 0.12.12, which MaxText uses too, fails to import on JAX 0.12.2.
FLAX = ("flax==0.12.12", "jax==0.12.1")

MAXTEXT = "maxtext==0.2.7"
# Of the requirements of MaxText's extra `tpu`, these serve an accelerator or its developers.
MAXTEXT_LEFT_OUT = re.compile(
    r"(libtpu|nvidia-.*|pynvml|astroid|auditwheel|coverage|hypothesis|importlab|isort|libclang"
    r"|libcst|pre-commit|pycnite|pylint|pytest|pytest-xdist|pytype|scipy-stubs)[<>=!]"
)
MAXTEXT_SETTINGS = """
    run_name=test hardware=cpu skip_jax_distributed_system=true dataset_type=synthetic
    enable_tensorboard=false vocab_size=256 base_emb_dim=64 base_mlp_dim=128 base_num_query_heads=2
    base_num_kv_heads=2 head_dim=32 base_num_decoder_layers=2 max_target_length=32
    max_prefill_predict_length=16
"""

# A command prefix that leaves a job no network. A Unix socket is a file, so it reaches its node.
ONLY_LOOPBACK = (
    *("unshare", "--user", "--map-root-user", "--net"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
)
JOB_ENV: Variables = {
    "PYTHONPATH": PACKAGE,
    "JAX_PLATFORMS": "cpu",
    # Google's libraries would ask the cloud's metadata server where they are.
    "DECOUPLE_GCLOUD": "TRUE",
    "NO_GCE_CHECK": "true",
    "TPU_SKIP_MDS_QUERY": 1,
}
# XLA itself then logs each compile, whatever JAX and the plugin believe that they did.
LOG_COMPILES: Variables = {"TF_CPP_VMODULE": "cpu_compiler=1", "TF_CPP_MIN_LOG_LEVEL": 0}


@dataclass(frozen=True)
class Run:
    """A job that has ended: the wall time of its whole process, and all that it printed."""

    seconds: float
    output: str

    @property
    def losses(self) -> list[float]:
        return [float(loss) for loss in re.findall(r"step:? \d+, .*?\bloss: ([\d.]+)", self.output)]

    @property
    def compiled(self) -> list[str]:
        """The programs that XLA compiled, if the job had `LOG_COMPILES`."""
        return re.findall(r"Compiling \[(.+)\] for CPU using JIT", self.output)


@dataclass(frozen=True)
class Job:
    """`arguments` gives Python's command line, from a folder for the output and the steps."""

    python: Path
    arguments: Callable[[Path, int], Sequence[Argument]]

    def __post_init__(self) -> None:
        shutil.copy(PACKAGE / "tpucache_hook.pth", _site_packages(self.python))
        # pip would do this too. Without it, a job that may not write bytecode starts 40 ms later.
        subprocess.run([self.python, "-m", "compileall", "-q", PACKAGE], check=True)

    def version(self, package: str) -> str:
        return _distribution(self.python, package).version

    def run(
        self,
        cluster: Cluster,
        node: Node | None,
        steps: int,
        env: Variables | None = None,
        enter: Sequence[str] = ONLY_LOOPBACK,
    ) -> Run:
        """With no node it is plain JAX. Its home is new, so no run finds another's files there."""
        home = Path(tempfile.mkdtemp(prefix="home-", dir=cluster.directory))
        env = {**JOB_ENV, "HOME": home, **(node.client_env if node else {}), **(env or {})}
        start = time.perf_counter()
        job = cluster.spawn("job", self.python, *self.arguments(home, steps), env=env, enter=enter)
        _await_exit(job.pid)
        seconds = time.perf_counter() - start
        if code := job.wait():
            raise RuntimeError(f"the job exited with {code}:\n{job.log()}")
        return Run(seconds, job.log())


def nnx() -> Job:
    wanted = (*FLAX, "optax==0.2.9", "orbax-checkpoint==0.12.13", ZSTD)
    return _script("train_nnx.py", outside.pip_environment("nnx", *wanted, python=PYTHON))


def equinox(python: str | None = PYTHON) -> Job:
    """Nothing is pinned, so it has the newest JAX for that Python. None is the running one."""
    name = f"equinox-{python or platform.python_version()}"
    wanted = ("equinox", "jax", "optax", ZSTD)
    return _script("train_equinox.py", outside.pip_environment(name, *wanted, python=python))


def keras() -> Job:
    wanted = ("keras==3.16.0", "jax==0.12.2", "scipy", ZSTD)
    return _script("train_keras.py", outside.pip_environment("keras", *wanted, python=PYTHON))


def torchax() -> Job:
    # PyPI's PyTorch brings gigabytes of CUDA, and torchax 0.0.13 fails to import on 2.14.
    prefix = outside.conda("torchax", f"python={PYTHON}", "pip", "pytorch-cpu=2.9")
    python, wanted = prefix / "bin/python", ("torchax==0.0.13", "jax==0.12.2", "optax==0.2.9")
    install = [python, "-m", "pip", "install", "-q", *wanted]
    subprocess.run(install, check=True, timeout=outside.INSTALL_SECONDS)
    return _script("train_torchax.py", python)


def maxtext() -> Job:
    alone = _distribution(
        outside.pip_environment("maxtext-alone", MAXTEXT, python=PYTHON), "maxtext"
    )
    listed = [it.partition(";")[0] for it in alone.requires or [] if it.endswith("extra == 'tpu'")]
    wanted = [it for it in listed if not MAXTEXT_LEFT_OUT.match(it)]
    python = outside.pip_environment("maxtext", MAXTEXT, *FLAX, *wanted, python=PYTHON)
    config = _site_packages(python) / "maxtext/configs/decoupled_base_test.yml"
    train = ("-m", "maxtext.trainers.pre_train.train", config, *MAXTEXT_SETTINGS.split())
    return Job(python, lambda out, steps: (*train, f"base_output_directory={out}", f"{steps=}"))


def _script(name: str, python: Path) -> Job:
    return Job(python, lambda out, steps: (outside.WORKLOAD / name, out, "--steps", steps))


def _site_packages(python: Path) -> Path:
    return next(python.parents[1].glob("lib/python3.*/site-packages"))


def _distribution(python: Path, package: str) -> metadata.Distribution:
    (found,) = metadata.distributions(name=package, path=[str(_site_packages(python))])
    return found


def _await_exit(pid: int) -> None:
    """`Popen.wait` with a timeout polls, and would add up to 50 ms to a job's time."""
    with open(os.pidfd_open(pid)) as exit_notice:
        if not select.select([exit_notice], [], [], PATIENCE_SECONDS)[0]:
            raise TimeoutError(f"the job has not ended after {PATIENCE_SECONDS} s")
