"""`make demo`: three nodes and real JAX processes, on this machine's CPU."""
