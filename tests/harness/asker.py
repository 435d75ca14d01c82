"""Worker processes inside `get_or_compile`, whose compiles end when they are told to."""

from collections.abc import Sequence

from .cluster import Cluster
from .node import Node
from .waiting import keeps, wait_until

SOURCE = """
import os, sys, tpucache

def compile():
    print("compiling")
    if input() == "raise":
        raise ZeroDivisionError
    return f"compiled by {os.getpid()}".encode()

cache = tpucache.Client()
print("ready")
input()
try:
    print(cache.get_or_compile(sys.argv[1], compile, timeout=float(sys.argv[2])).decode())
except (ZeroDivisionError, KeyboardInterrupt) as error:
    print(type(error).__name__)
"""


class Asker:
    """One process that asks for `key`. It prints "compiling" if it does, and then its result."""

    def __init__(self, cluster: Cluster, node: Node, key: str, timeout: float = 3600) -> None:
        self.node = node
        self.worker = cluster.worker(node, SOURCE, key, timeout)
        self.own_value = f"compiled by {self.worker.pid}"

    def expect_compile(self, timeout: float = 30) -> None:
        assert self.worker.read_line(timeout) == "compiling"

    def finish_compile(self) -> None:
        self.worker.write_line("finish")

    def fail_compile(self) -> None:
        self.worker.write_line("raise")

    def result(self, timeout: float = 30) -> str:
        return self.worker.read_line(timeout)


def ask(cluster: Cluster, nodes: Sequence[Node], key: str, timeout: float = 3600) -> list[Asker]:
    """Start one asker for each of `nodes`, and let them all go at once."""
    askers = [Asker(cluster, node, key, timeout) for node in nodes]
    for asker in askers:
        assert asker.worker.read_line() == "ready"
    for asker in askers:
        asker.worker.write_line()
    return askers


def next_compiler(askers: Sequence[Asker], timeout: float = 30) -> tuple[Asker, list[Asker]]:
    """Wait until one of the askers compiles. Returns that one, and the others."""
    compiler = wait_until(
        lambda: next((asker for asker in askers if asker.worker.has_spoken), None),
        "an asker compiles",
        timeout,
    )
    compiler.expect_compile()
    return compiler, [asker for asker in askers if asker is not compiler]


def keep_waiting(askers: Sequence[Asker], seconds: float = 0.5) -> None:
    """Fail if any of the askers compiles or returns in the next `seconds`."""
    keeps(lambda: not any(asker.worker.has_spoken for asker in askers), "the others wait", seconds)


def share_result(compiler: Asker, waiters: Sequence[Asker]) -> None:
    """End the compile, and check that everyone gets its value without compiling."""
    compiler.finish_compile()
    assert {asker.result() for asker in [compiler, *waiters]} == {compiler.own_value}
