"""Nodes under a cap on memory, which their peak resident set must stay within."""

import contextlib

import pytest

from harness import MIB
from limits.wire import Connection, connect

# The kernel's limit only stops a runaway, since it counts what is never touched: the allocator's
# reserve of 1 GiB, and 2 MiB for the stack of each of some hundred threads.
RUNAWAY = 4096 * MIB


@pytest.fixture
def capped(cluster):
    """Starts nodes that may each use `memory` bytes, and must last the test within that."""
    caps = {}

    def start(*flags, count=1, memory=96 * MIB, descriptors=None):
        nodes = [cluster.define(*flags) for _ in range(count)]
        for node in nodes:
            caps[node] = memory
            node.rlimits = {"data": memory + RUNAWAY, "core": 0}
            if descriptors:
                node.rlimits["nofile"] = descriptors
            node.start()
        cluster.settle()
        return nodes

    yield start
    for node, memory in caps.items():
        assert node.running, node.log()[-2000:]
        peak = node.process.memory("VmHWM")
        print(f"{node.name} peaked at {peak // MIB} of {memory // MIB} MiB")
        assert peak <= memory


@pytest.fixture
def node(capped):
    return capped()[0]


@pytest.fixture
def dial():
    """Opens gRPC connections that last until the end of the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *at, **how: stack.enter_context(contextlib.closing(Connection(*at, **how)))


@pytest.fixture
def knock():
    """Opens connections that say these bytes, and then nothing until the end of the test."""

    def knock(address, words):
        connection = stack.enter_context(connect(address))
        with contextlib.suppress(ConnectionError):
            connection.sendall(words)
        return connection

    with contextlib.ExitStack() as stack:
        yield knock
