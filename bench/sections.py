"""Every benchmark, under the heading of its table."""

from . import (
    bundle_rows,
    catalog_rows,
    crowd_rows,
    fan_out_rows,
    fetch_rows,
    fingerprint_rows,
    first_step_rows,
    fleet_rows,
    jax_rows,
    link_rows,
    manual,
    month_rows,
    prefetch_rows,
    read_rows,
    rendezvous_rows,
    size_rows,
    skipping_rows,
)

SECTIONS: manual.Sections = {
    "Time to the first step": first_step_rows.BENCHMARKS,
    "Without tracing": skipping_rows.BENCHMARKS,
    "Between hosts, on links slowed so that the network is the limit": (
        fan_out_rows.BENCHMARKS | fetch_rows.BENCHMARKS
    ),
    "Between hosts, with delay and TLS": link_rows.BENCHMARKS,
    "A restart on empty hosts": prefetch_rows.BENCHMARKS,
    "Without a cluster": bundle_rows.BENCHMARKS | prefetch_rows.ALONE,
    "A full cache": month_rows.BENCHMARKS,
    "On one host": read_rows.BENCHMARKS,
    "Workers that coordinate": rendezvous_rows.BENCHMARKS,
    "JAX": jax_rows.BENCHMARKS,
    "Growth": catalog_rows.BENCHMARKS | size_rows.BENCHMARKS | crowd_rows.BENCHMARKS,
    "At rest, and without a leader": fleet_rows.BENCHMARKS,
    "Fingerprints": fingerprint_rows.BENCHMARKS,
}
BENCHMARKS = {name: each for section in SECTIONS.values() for name, each in section.items()}

# What may be typed to pick benchmarks.
CHOICES = {"first-step": list(first_step_rows.BENCHMARKS)} | {name: [name] for name in BENCHMARKS}
