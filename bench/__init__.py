"""tpucache's benchmarks, each measured beside its peer in one run: `python -m bench [NAME...]`."""
