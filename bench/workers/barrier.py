"""barrier.py RANK SIZE COORDINATOR: answers `tpucache|jax ROUNDS` with the seconds they took."""

import sys
import time

from jaxlib import _jax

import tpucache

rank, size, coordinator = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]

# As in jax.distributed, rank 0 hosts the service.
service = _jax.get_distributed_runtime_service(coordinator, size) if rank == 0 else None
coordination = _jax.get_distributed_runtime_client(coordinator, rank, init_timeout=120)
coordination.connect()
cache = tpucache.Client()

BARRIERS = {
    "tpucache": lambda: cache.barrier("step", rank=rank, size=size, timeout=60),
    "jax": lambda: coordination.wait_at_barrier("step", 60_000),
}

for line in sys.stdin:
    kind, rounds = line.split()
    barrier = BARRIERS[kind]
    barrier()  # Lines the members up, so that the clock starts for all at once.
    start = time.perf_counter()
    for _ in range(int(rounds)):
        barrier()
    print(time.perf_counter() - start)
