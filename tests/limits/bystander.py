"""A well-behaved user of a node, who must not notice what other clients do to it."""

from harness import MIB, Node, program, within
from tpucache import Client

# A worker gives up on the cache after this long.
PATIENCE = 10


def check_served(node: Node, name: str = "bystander") -> None:
    """Make every kind of call, over new connections to the socket and to the port."""
    for address in (node.addr, node.tcp_addr):
        cache, key = Client(address), f"{name} at {address}"
        value = program(key, 2 * MIB)
        with within(PATIENCE):
            assert cache.get(key) is None
            assert cache.put(key, value).created
            assert cache.get(key) == value
            assert cache.remove(key)
            assert cache.fingerprints.lookup(0) is None
    assert node.answers("/readyz")
