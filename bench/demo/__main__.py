"""Starts three nodes, plays the scenes on them, and takes it all down again."""

import signal
import sys

from conformance import frameworks
from harness import Cluster

from . import screen, training, warm_up

HOSTS = ("host-a", "host-b", "host-c")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    screen.heading("tpucache: compile once per cluster")
    screen.note("Three nodes stand for three hosts. JAX runs on this machine's CPU, and every")
    screen.note("figure is measured now. It takes a minute or two.")
    job = frameworks.equinox(python=None)
    with Cluster() as cluster:
        nodes = [cluster.add(name=name) for name in HOSTS]
        leader = cluster.settle()
        print(f"\n{', '.join(HOSTS)} are up, and {leader.name} leads.")
        training.play(cluster, nodes, job)
        warm_up.play(cluster, nodes, job)
    print("\nThe nodes are stopped and their files are gone. Your own job needs only this:")
    print("\n    tpucache run -- python train.py\n")


try:
    main()
except KeyboardInterrupt:
    print("\nInterrupted. The nodes and workers are stopped.", file=sys.stderr)
    sys.exit(130)
