"""tpu_executable.py SIZE TOPOLOGY OUT: compile gpt.py for a TPU slice, without a TPU.

Run it through without_network.sh, for example with: small v5e:2x2 small.bin
"""

import sys
from pathlib import Path

import jax
import numpy as np
from jax.experimental import topologies

import gpt

size, topology, out = sys.argv[1:]
devices = topologies.get_topology_desc(topology, "tpu").devices
mesh = jax.sharding.Mesh(np.array(devices), ("d",))
compiled = gpt.make_step(size, mesh).lower(*gpt.abstract_inputs(size, mesh)).compile()
print(Path(out).write_bytes(compiled.runtime_executable().serialize()), "bytes")
