"""A server's warm-up: compiles gpt.py's forward pass for several batch sizes; prints the time.

It lowers the programs, prints "ready", and starts the clock when a line comes on stdin, so that
several processes can start together. Only the pattern `compile_all` knows of tpucache.
"""

import argparse
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax.stages import Compiled, Lowered

import gpt

THREADS = 4


def in_order(programs: Sequence[Lowered]) -> list[Compiled]:
    return [lowered.compile() for lowered in programs]


def thread_pool(programs: Sequence[Lowered]) -> list[Compiled]:
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(Lowered.compile, programs))


def compile_all(programs: Sequence[Lowered]) -> list[Compiled]:
    import tpucache.jax

    return tpucache.jax.compile_all(programs)


def lower(size: str, batch: int) -> Lowered:
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("d",))
    (params, *_), tokens = gpt.abstract_inputs(size, mesh)
    bucket = jax.ShapeDtypeStruct((batch, tokens.shape[1]), tokens.dtype, sharding=tokens.sharding)
    return jax.jit(gpt.make_loss(size, mesh)).lower(params, bucket)


PATTERNS = {pattern.__name__: pattern for pattern in (in_order, thread_pool, compile_all)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("size", choices=gpt.SIZES)
parser.add_argument("buckets", type=int)
parser.add_argument("pattern", choices=PATTERNS)
parser.add_argument("--core", type=int, help="run on this core alone")
args = parser.parse_args()

if args.core is not None:
    os.sched_setaffinity(0, [args.core])  # XLA has no threads yet, and they will inherit this.

programs = [lower(args.size, 2 * (bucket + 1)) for bucket in range(args.buckets)]
input("ready\n")
start = time.perf_counter()
PATTERNS[args.pattern](programs)
print(time.perf_counter() - start)
