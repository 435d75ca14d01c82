"""The first scene: a training script starts with no cache, with JAX's directory and with ours."""

from collections.abc import Sequence

from conformance.frameworks import LOG_COMPILES, Job, Run
from harness import Cluster, Node
from harness.process import Variables

from . import screen


def play(cluster: Cluster, nodes: Sequence[Node], job: Job) -> None:
    screen.heading(f"1. Time to the first step: Equinox on JAX {job.version('jax')}")
    screen.note("The script, tests/workload/train_equinox.py, knows nothing of tpucache. Each")
    screen.note("time is that of a whole process, and XLA itself counts the compiles.")
    losses: set[float] = set()

    def start(label: str, node: Node | None, env: Variables, **others: Run) -> Run:
        # An ordinary user may not be allowed a network namespace, and the script needs none.
        run = job.run(cluster, node, 1, {**LOG_COMPILES, **env}, enter=())
        print(_line(label, run, **others), flush=True)
        losses.update(run.losses)
        return run

    screen.heading("   No cache")
    plain = start("every start", None, {})

    screen.heading("   JAX's own directory, which keeps what took a second to compile")
    directory: Variables = {"JAX_COMPILATION_CACHE_DIR": cluster.directory / "slow-programs"}
    start("first start", None, directory)
    warm = start("restart", None, directory)

    screen.heading("   The same, set to keep every program")
    directory = {
        "JAX_COMPILATION_CACHE_DIR": cluster.directory / "all-programs",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
    }
    start("first start", None, directory)
    start("restart", None, directory)

    screen.heading("   tpucache")
    first, *_, other = nodes
    start(f"first start on {first.name}", first, {})
    start(f"restart on {first.name}", first, {}, directory=warm, plain=plain)
    start(f"first start on {other.name}", other, {}, directory=warm, plain=plain)
    other.wipe().start()
    cluster.leader()
    start(f"{other.name}, with its disk lost", other, {}, directory=warm, plain=plain)

    if len(losses) != 1:
        raise RuntimeError(f"the processes had different losses: {sorted(losses)}")
    print(f"\n   Every process had the same loss: {losses.pop():.6f}")


def _line(label: str, run: Run, directory: Run | None = None, plain: Run | None = None) -> str:
    count = f"{len(run.compiled):3} {screen.outcome('compiled')}"
    line = f"   {label:26} {run.seconds:5.1f} s {count}"
    if directory and plain:
        line += f"   JAX's directory takes {directory.seconds / run.seconds:.1f}x as long,"
        line += f" no cache {plain.seconds / run.seconds:.1f}x"
    return line
