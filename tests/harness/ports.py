"""Loopback ports that stay free while the node that uses them is down."""

import random
import socket
from collections import deque

# Below the ephemeral range, where an outgoing connection could take a stopped node's port.
PORTS = range(10_000, 32_000)

# Enough for the largest cluster, and well within the usual limit of 1,024 descriptors.
MAX_RESERVATIONS = 512

_reservations: deque[socket.socket] = deque()


def free_port() -> int:
    """A port that nothing listens on, and that no other run of the harness will pick."""
    if len(_reservations) >= MAX_RESERVATIONS:
        _reservations.popleft().close()
    for port in random.SystemRandom().sample(PORTS, 1000):
        # An abstract socket name is a machine-wide lock that ends with its process.
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0tpucache-harness-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port
    raise RuntimeError(f"no free port in {PORTS}")


def free_address() -> str:
    """A loopback `HOST:PORT` that nothing listens on."""
    return f"127.0.0.1:{free_port()}"
