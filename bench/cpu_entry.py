"""A real entry that takes no libtpu, for the benchmarks in which only a value's size counts."""

import functools
from typing import NamedTuple

from harness import REPOSITORY, Cluster


class CpuEntry(NamedTuple):
    executable: bytes
    notes: dict[str, str]


@functools.cache
def cpu_entry() -> CpuEntry:
    """What the plugin stores for the tiny GPT step on the CPU: about 0.5 MB."""
    with Cluster() as cluster:
        (node,) = cluster.start(1)
        env = {"JAX_PLATFORMS": "cpu", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
        cluster.worker(node, REPOSITORY / "tests/workload/warm_start.py", "tiny", env=env).finish(
            300
        )
        (key,) = node.keys("jit_train_step-")
        found = node.client().find(key)
        assert found
        return CpuEntry(found.read(), found.notes)
