"""Real tpucache nodes, workers and networks for tests, benchmarks and the demo.

    with Cluster() as cluster:
        a, b, c = cluster.start(3)
        a.cli("put", "key", "-", stdin=b"value")
        cluster.leader().kill()

Nothing here needs pytest. `harness.rpc` is imported by name, since it needs grpcio.
"""

from .clock import DAY, Clock
from .cluster import Cluster
from .command import BINARY, REPOSITORY, Outcome, cli
from .credentials import Credentials
from .delays import delayed, unreadable
from .network import Host, Network
from .node import Node
from .ports import free_address, free_port
from .process import Process, environment
from .values import MIB, blob_of, holders, program
from .waiting import all_raise, in_parallel, keeps, wait_until, within
from .worker import Worker

__all__ = [
    "BINARY",
    "DAY",
    "MIB",
    "REPOSITORY",
    "Clock",
    "Cluster",
    "Credentials",
    "Host",
    "Network",
    "Node",
    "Outcome",
    "Process",
    "Worker",
    "all_raise",
    "blob_of",
    "cli",
    "delayed",
    "environment",
    "free_address",
    "free_port",
    "holders",
    "in_parallel",
    "keeps",
    "program",
    "unreadable",
    "wait_until",
    "within",
]
