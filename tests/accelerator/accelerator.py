"""Proves tpucache on the TPUs or GPUs that JAX finds on this host, or else on its CPU.

    python accelerator.py

It needs JAX and the tpucache wheel, and no network or other file. It trains a small model three
times: cold on one node, warm on a second, and with no cache. It fails unless the warm run compiles
nothing, all losses are equal bit for bit, and the cache costs the devices no memory.
"""

import json
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

TPUCACHE = (sys.executable, "-m", "tpucache")
LAYERS, WIDTH, ROWS_PER_DEVICE, STEPS = 12, 256, 64, 10
NODE_SECONDS, TRAINING_SECONDS = 60, 600
# How far a device's peak may lie above its peak with no cache. Allocators round.
MEMORY_SLACK = 0.01
# A GPU's compiler picks kernels by timing them, and some kernels add in no fixed order. Either
# would make the losses of two runs differ with no cache at all.
REPEATABLE_ON_GPU = {"xla_gpu_autotune_level": 0, "xla_gpu_exclude_nondeterministic_ops": True}


@dataclass
class Run:
    devices: str
    loaded: int
    compiled: int
    losses: list[float]
    peak_bytes: list[int]  # Of each device. Empty if the back end reports none.
    first_step_at: float  # On the monotonic clock, which a host's processes share.


def train() -> Run:
    """A plain JAX program. Only its process imports JAX, since a device has one owner at a time."""
    import jax
    import numpy as np
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    events: list[str] = []
    jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *a, **_: events.append(event)
    )

    def loss_of(weights: Any, batch: Any) -> Any:
        hidden = batch
        for weight in weights:
            hidden += jax.nn.gelu(jax.nn.standardize(hidden) @ weight)
        return ((hidden - jax.numpy.sin(batch)) ** 2).mean()

    def train_step(weights: Any, batch: Any) -> Any:
        loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
        return jax.tree.map(lambda old, slope: old - 0.05 * slope, weights, gradients), loss

    devices = jax.local_devices()
    mesh, random = Mesh(np.array(devices), "rows"), np.random.default_rng(0)
    weights, batch = jax.device_put(
        (
            list(random.standard_normal((LAYERS, WIDTH, WIDTH), np.float32) / WIDTH),
            random.standard_normal((ROWS_PER_DEVICE * len(devices), WIDTH), np.float32),
        ),
        (NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("rows"))),
    )
    options = REPEATABLE_ON_GPU if devices[0].platform == "gpu" else None
    step = jax.jit(train_step, donate_argnums=0, compiler_options=options)

    losses, times = [], []
    for _ in range(STEPS):
        weights, loss = jax.block_until_ready(step(weights, batch))
        losses.append(float(loss))
        times.append(time.monotonic())

    # JAX times every program under this name, whether it was compiled or loaded.
    programs = events.count("/jax/core/compile/backend_compile_duration")
    loaded = events.count("/jax/compilation_cache/cache_hits")
    peaks = [(device.memory_stats() or {}).get("peak_bytes_in_use") for device in devices]
    return Run(
        devices=f"{len(devices)} x {devices[0].device_kind}, JAX {jax.__version__}",
        loaded=loaded,
        compiled=programs - loaded,
        losses=losses,
        peak_bytes=[peak for peak in peaks if peak],
        first_step_at=times[0],
    )


def problems(cold: Run, warm: Run, plain: Run) -> Iterator[str]:
    if warm.compiled or not warm.loaded:
        yield f"the warm run compiled {warm.compiled} and loaded {warm.loaded} of its programs"
    for name, run in (("cold", cold), ("plain", plain)):
        if run.loaded or not run.compiled:
            yield f"the {name} run did not compile all its programs, so it proves nothing"
    if not (all(map(math.isfinite, plain.losses)) and plain.losses[-1] < plain.losses[0]):
        yield f"the model learns nothing even with no cache: {plain.losses}"
    for name, run in (("cold", cold), ("warm", warm)):
        if list(map(float.hex, run.losses)) != list(map(float.hex, plain.losses)):
            yield f"the {name} run's losses are {run.losses}, and with no cache {plain.losses}"
        for device, (peak, usual) in enumerate(zip(run.peak_bytes, plain.peak_bytes, strict=True)):
            if peak > usual * (1 + MEMORY_SLACK):
                yield f"the {name} run took {peak} bytes of device {device}, with no cache {usual}"


def environment(**variables: str) -> dict[str, str]:
    """The user's environment, less what points at a cache of theirs or tunes one."""
    theirs = ("TPUCACHE_", "JAX_COMPILATION_CACHE_", "JAX_PERSISTENT_CACHE_")
    return {name: it for name, it in os.environ.items() if not name.startswith(theirs)} | variables


@contextmanager
def node(folder: Path, *flags: str) -> Iterator[tuple[str, str]]:
    """Runs a node on loopback, and gives its addresses for workers and for other nodes."""
    with ExitStack() as probes:
        free = [probes.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        grpc, peers, http = (f"127.0.0.1:{probe.getsockname()[1]}" for probe in free)
    command = [*TPUCACHE, "serve", "--name", folder.name, "--data-dir", str(folder), *flags]
    command += ["--listen", grpc, "--peer-listen", peers, "--http-listen", http]
    workers = f"unix://{folder}/tpucache.sock"

    def has_leader() -> bool:
        ask = [*TPUCACHE, "status", "--json"]
        status = subprocess.run(ask, env=environment(TPUCACHE_ADDR=workers), capture_output=True)
        return status.returncode == 0 and bool(json.loads(status.stdout)["leader"])

    with subprocess.Popen(command, env=environment(TPUCACHE_LOG="error")) as process:
        try:
            deadline = time.monotonic() + NODE_SECONDS
            while not has_leader():
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"FAILED: the {folder.name} node did not start")
                time.sleep(0.1)
            yield workers, peers
        finally:
            process.kill()


def measure(name: str, **variables: str) -> Run:
    """Trains in a new process, waits until that has let go of the devices, and prints its row."""
    with tempfile.NamedTemporaryFile() as result:
        command = [sys.executable, __file__, "--train", result.name]
        start = time.monotonic()
        done = subprocess.run(command, env=environment(**variables), timeout=TRAINING_SECONDS)
        whole = time.monotonic() - start
        if done.returncode:
            sys.exit(f"FAILED: the run '{name}' exited with {done.returncode}")
        run = Run(**json.load(result))
    peak = f"{max(run.peak_bytes):,} B" if run.peak_bytes else "not reported"
    times = f"{run.first_step_at - start:.2f} s", f"{whole:.2f} s"
    print_row(name, run.compiled, run.loaded, *times, f"{run.losses[-1]:.9g}", peak)
    return run


def print_row(name: str, *cells: object) -> None:
    print(f"{name:<17}", *(f"{cell:>13}" for cell in cells), flush=True)


def main() -> None:
    print_row("", "compiled", "loaded", "first step", "whole run", "last loss", "peak memory")
    with (
        tempfile.TemporaryDirectory() as scratch,
        node(Path(scratch, "first")) as (first, peers),
        node(Path(scratch, "second"), "--join", peers) as (second, _),
    ):
        keep_all = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        cold = measure("cold", TPUCACHE_ADDR=first, **keep_all)
        warm = measure("warm, second node", TPUCACHE_ADDR=second, **keep_all)
    plain = measure("no cache")

    if found := list(problems(cold, warm, plain)):
        sys.exit("\n".join(f"FAILED on {plain.devices}: {problem}" for problem in found))
    print(f"\nPassed on {plain.devices}.")
    print(f"The warm run compiled nothing, and the {STEPS} losses are equal bit for bit.")
    if plain.peak_bytes:
        print(f"No device's peak memory is more than {MEMORY_SLACK:.0%} above that with no cache.")
    else:
        print("Peak memory was not compared: this back end reports none.")


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            main()
        case ["--train", result]:
            Path(result).write_text(json.dumps(asdict(train())))
        case _:
            sys.exit(__doc__)
