"""Starts, kills and finishes the client processes of a run."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from harness import REPOSITORY, Cluster, Node, Worker

from .client.process import THREADS, Orders
from .schedule import CLIENTS

PROGRAM = "from chaos.client.process import main; main()"
# Past every deadline.
FINISH_WITHIN = 90


@dataclasses.dataclass(frozen=True)
class Load:
    rate: float = 40
    """Steps a second of all clients together, were calls instant. A step is one to three calls."""
    program: Path | str = PROGRAM


class Client:
    """One client's place, which a new process takes after each kill."""

    worker: Worker

    def __init__(
        self, cluster: Cluster, number: int, load: Load, seed: int, began: float, history: Path
    ) -> None:
        nodes = cluster.nodes
        self._cluster, self._program = cluster, load.program
        self._node, *fallbacks = _addressed_by(number, nodes)
        self._lives = 0
        self._orders = Orders(
            process="",
            number=number,
            seed=seed,
            began=began,
            pause=CLIENTS * THREADS / load.rate,
            history=str(history),
            home={self._node.name: self._node.addr} | {n.name: n.tcp_addr for n in fallbacks},
            sockets={node.name: node.addr for node in nodes},
            data_dirs={node.name: str(node.data_dir) for node in nodes},
        )
        self.start()

    @property
    def process(self) -> str:
        return f"c{self._orders.number}.{self._lives}"

    def start(self) -> None:
        self._lives += 1
        orders = dataclasses.asdict(dataclasses.replace(self._orders, process=self.process))
        path = str(REPOSITORY / "tests")
        self.worker = self._cluster.worker(
            self._node, self._program, json.dumps(orders), env={"PYTHONPATH": path}
        )

    def wait_until_busy(self) -> None:
        """Returns while the client holds a lease or runs a round, if it soon does either."""
        self.worker.write_line()
        self.worker.read_line()


def finish(clients: Sequence[Client]) -> None:
    for client in clients:
        client.worker.write_line("finish")
    for client in clients:
        client.worker.finish(FINISH_WITHIN)


def _addressed_by(number: int, nodes: Sequence[Node]) -> list[Node]:
    """Each node has a client that knows no other. The remaining clients can fail over."""
    return [nodes[(number + step) % len(nodes)] for step in range(1 + (number >= len(nodes)))]
