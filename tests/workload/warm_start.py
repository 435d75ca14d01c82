"""warm_start.py SIZE: makes gpt.py's step ready to run, and prints where the time went as JSON.

It is a plain JAX program that knows nothing of tpucache.
"""

import json
import sys
import time
from typing import Any

import jax
import numpy as np

import gpt

size = sys.argv[1]
mesh = jax.sharding.Mesh(np.array(jax.devices()), ("d",))
events: list[str] = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))

loads: list[float] = []
backend = type(jax.devices()[0].client)
deserialize = backend.deserialize_executable


def timed_deserialize(*arguments: Any) -> Any:
    start = time.perf_counter()
    executable = deserialize(*arguments)
    loads.append(time.perf_counter() - start)
    return executable


backend.deserialize_executable = timed_deserialize

start = time.perf_counter()
lowered = gpt.make_step(size, mesh).lower(*gpt.abstract_inputs(size, mesh))
traced = time.perf_counter()
compiled = lowered.compile()
report = {
    "tracing": traced - start,
    "fetching": time.perf_counter() - traced - sum(loads),
    "loading": sum(loads),
    "hits": events.count("/jax/compilation_cache/cache_hits"),
}
print(json.dumps(report))
