"""Inflicts the faults of an episode on real nodes and clients, and lifts them again."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from harness import DAY, Clock, Cluster, Node, delayed, in_parallel, wait_until

from .clients import Client
from .history import Fault, Journal
from .schedule import CLIENT_KINDS, Episode, Kind, Strike

WHOLE_WITHIN = 45


def play(episode: Episode, cluster: Cluster, clients: Sequence[Client], journal: Journal) -> None:
    """Returns once the cluster is whole again, and raises if it does not become so."""
    voters = cluster.voters()
    seats = voters + [node for node in cluster.nodes if node not in voters]

    def carry_out(strike: Strike) -> Fault:
        time.sleep(strike.after)
        if strike.kind in CLIENT_KINDS:
            client = clients[strike.seats[0]]
            client.wait_until_busy()
            victims, harm = [client.process], _harm_client(strike.kind, client)
        else:
            nodes = [seats[seat] for seat in strike.seats]
            # The victims of a partition are those on the side without the quorum.
            if strike.kind == Kind.PARTITION and 2 * len(set(nodes) & set(voters)) > len(voters):
                nodes = [node for node in seats if node not in nodes]
            victims, harm = [node.name for node in nodes], _harm(strike.kind, nodes, cluster)
        fault = Fault(start=time.monotonic(), kind=strike.kind, victims=victims)
        fault.spares_quorum = episode.spares_quorum(len(voters))
        journal.write(fault)
        with harm:
            # A killed client is replaced at once, as its calls end with it.
            time.sleep(0 if strike.kind == Kind.KILL_CLIENT else strike.lasts)
        fault.lifted = time.monotonic()
        return journal.write(fault)

    faults = in_parallel(carry_out, episode.strikes)
    for node in cluster.nodes:
        node.wait_ready(WHOLE_WITHIN)
    cluster.settle(cluster.nodes, WHOLE_WITHIN)
    for fault in faults:
        fault.end = time.monotonic()
        journal.write(fault)


@contextmanager
def _harm(kind: Kind, nodes: Sequence[Node], cluster: Cluster) -> Iterator[None]:
    # Or a kill would hide a crash.
    assert all(node.running for node in nodes), f"one of {nodes} has exited by itself"
    hosts = [node.host for node in nodes if node.host]
    match kind:
        case Kind.PARTITION:
            cluster.network.partition(*hosts)
            yield
            cluster.network.heal()
        case Kind.SEVER:
            hosts[0].ignore(hosts[1:])
            yield
            hosts[0].ignore([])
        case Kind.CLOSE_PORT:
            hosts[0].close_port(nodes[0].peer_addr)
            yield
            hosts[0].ignore([])
        case Kind.STEP_CLOCK:
            clock = Clock(nodes[0])
            clock.set(40 * DAY)
            yield
            clock.set(0)
        case Kind.HANG_DISK:
            with ExitStack() as stack:
                for node in nodes:
                    stack.enter_context(delayed(node.process))
                yield
        case Kind.REFOUND:
            epoch = nodes[0].status()["epoch"]
            nodes[0].wipe()
            yield
            _found_anew(nodes[0], epoch, cluster)
        case Kind.RESTORE | Kind.CLONE:
            other = next(node for node in cluster.nodes if node not in nodes)
            copy = (nodes[0] if kind == Kind.RESTORE else other).copy_data("copy")
            yield
            nodes[0].restore(copy).start(wait=False)
            shutil.rmtree(copy)
        case Kind.FREEZE:
            in_parallel(Node.freeze, nodes)
            yield
            in_parallel(Node.thaw, nodes)
        case _:
            in_parallel(ENDINGS[kind], nodes)
            yield
            for node in nodes:
                node.start(wait=False)


def _found_anew(node: Node, epoch: object, cluster: Cluster) -> None:
    """Until it is back in `epoch`, the node is a cluster of its own. No client may call that."""
    usual = node.join, node.socket, node.tcp_addr
    node.join, node.socket, node.tcp_addr = [], cluster.directory / "aside.sock", "127.0.0.1:0"
    node.start()

    def has_given_way() -> bool:
        return node.status_if_listening().get("epoch") == epoch

    wait_until(has_given_way, f"{node.name} has joined the others", WHOLE_WITHIN)
    _stop(node)
    node.join, node.socket, node.tcp_addr = usual
    node.start(wait=False)


def _stop(node: Node) -> None:
    status = node.stop()
    assert status == 0, f"{node.name} answered SIGTERM with exit status {status}"


ENDINGS: dict[Kind, Callable[[Node], object]] = {
    Kind.KILL: Node.kill,
    Kind.STOP: _stop,
    Kind.WIPE: Node.wipe,
}


@contextmanager
def _harm_client(kind: Kind, client: Client) -> Iterator[None]:
    if kind == Kind.KILL_CLIENT:
        client.worker.kill()
        yield
        client.start()
    else:
        client.worker.freeze()
        yield
        client.worker.thaw()
