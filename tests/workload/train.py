"""Trains gpt.py for a few steps, and prints the losses and the time to the first as JSON.

It is a plain JAX program that knows nothing of tpucache.
"""

import argparse
import json
import time

import jax
import numpy as np

import gpt

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("size", choices=gpt.SIZES)
parser.add_argument("--steps", type=int, default=3)
parser.add_argument("--coordinator", metavar="HOST:PORT", help="join a jax.distributed job")
parser.add_argument("--rank", type=int, default=0)
parser.add_argument("--ranks", type=int, default=1)
args = parser.parse_args()

if args.coordinator:
    jax.distributed.initialize(
        args.coordinator,
        args.ranks,
        args.rank,
        cluster_detection_method="deactivate",
        coordinator_bind_address=args.coordinator,
    )

mesh = jax.sharding.Mesh(np.array(jax.devices()), ("d",))
state, tokens = gpt.inputs(args.size, mesh)
step = gpt.make_step(args.size, mesh)

start = time.perf_counter()
losses, finished = [], []
for _ in range(args.steps):
    state, loss = step(state, tokens)
    losses.append(float(loss))
    finished.append(time.perf_counter() - start)
print(json.dumps({"first_step_seconds": finished[0], "losses": losses}))
