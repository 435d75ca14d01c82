"""JAX's cache directories: made by real JAX, or by hand where only the format matters."""

import hashlib
import os
import zlib
from pathlib import Path

import outside
from harness import Node
from jax_plugin.processes import DIRECTORY, PROBE, Jax, compiles

FUNCTIONS = ["jit_f0", "jit__lambda", "jit_größe_.._行"]
PROGRAM = """
    def odd(x):
        return x @ x + 2
    odd.__name__ = "größe/../行"
    probe.run()
    for function in (lambda x: x @ x + 1, odd):
        probe.say(int(probe.np.sum(probe.np.asarray(jax.jit(function)(probe.X)))))
"""


def run_job(jax: Jax, node: Node | None, directory: Path | None, codec: str, **variables):
    """Runs PROGRAM, checks its results, and returns the functions that XLA had to compile."""
    # JAX uses zstd if it can import it, and needs filelock to bound a directory.
    packages = ["filelock", *(["zstandard"] if codec == "zstd" else [])]
    path = [PROBE.parent, *(outside.pip_folder(name, name) for name in packages)]
    path += filter(None, [os.environ.get("PYTHONPATH")])
    if directory:
        variables |= {DIRECTORY: directory, "JAX_COMPILATION_CACHE_MAX_SIZE": 1 << 30}
    lines = jax.run(node, PROGRAM, PYTHONPATH=os.pathsep.join(map(str, path)), **variables)
    assert [line for line in lines if line.isdecimal()] == ["8", "12", "16"]
    return compiles(lines)


def key_of(function: str) -> str:
    return f"{function}-{hashlib.sha256(function.encode()).hexdigest()}"


def packed(executable: bytes, seconds: int = 7) -> bytes:
    return zlib.compress(seconds.to_bytes(4) + executable, 1)


def write_program(directory: Path, function: str, executable: bytes) -> Path:
    file = directory / f"{key_of(function)}-cache"
    file.write_bytes(packed(executable))
    return file


def contents(directory: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in directory.iterdir() if file.is_file()}
