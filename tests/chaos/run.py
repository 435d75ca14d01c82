"""One run: starts the nodes and clients, plays the schedule, and reads everything back."""

import functools
import itertools
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from harness import BINARY, Clock, Cluster

from . import clients, history, stalls, strikes
from .client.calls import Caller
from .clients import Client, Load
from .disks import Disks
from .history import Journal
from .rules.copies import RESTORED_WITHIN
from .schedule import CLIENTS, NODES, Schedule
from .timeline import AFTERMATH, CONDUCTOR

HISTORY = "history.jsonl"
SHORTEST_PAUSE = 2.0
NAMED = ("--cluster-id", "chaos")


def run(schedule: Schedule, load: Load, folder: Path, flags: Sequence[str] = ()) -> None:
    """Leaves the history and all logs in `folder`, however it ends. `flags` go to every node."""
    with (
        closing(Journal(folder / HISTORY, CONDUCTOR)) as journal,
        _cluster(schedule.voters, flags, folder) as cluster,
        _watching(journal, cluster.directory / "pulse"),
    ):
        disks = Disks({node.name: node.data_dir for node in cluster.nodes})
        began = time.monotonic()
        crowd = [
            Client(cluster, number, load, schedule.seed, began, folder / HISTORY)
            for number in range(CLIENTS)
        ]
        for episode in schedule.episodes:
            time.sleep(max(SHORTEST_PAUSE, began + episode.at - time.monotonic()))
            journal.write(disks.census())
            strikes.play(episode, cluster, crowd, journal)
        calm = AFTERMATH + RESTORED_WITHIN
        time.sleep(max(calm, began + schedule.seconds - time.monotonic()))
        journal.write(disks.census())
        clients.finish(crowd)
        callers = [Caller(node.client(), [node.name], journal, disks) for node in cluster.nodes]
        _read_back(history.read(folder / HISTORY), callers)
        cluster.check_whole(cluster.nodes)
        panicked = [node.name for node in cluster.nodes if "panicked at" in node.log()]
        assert not panicked, f"{', '.join(panicked)} logged a panic"


@contextmanager
def _cluster(voters: int, flags: Sequence[str], folder: Path) -> Iterator[Cluster]:
    with closing(Cluster()) as cluster:
        try:
            # A build may replace the program while we run.
            binary = Path(shutil.copy(BINARY, cluster.directory))
            stable = ["--stable"] if voters == NODES else []
            for _ in range(NODES):
                node = cluster.define(*NAMED, *stable, *flags, host=cluster.network.add_host())
                node.binary = binary
                Clock(node)
                node.start()
            for node in cluster.nodes:
                node.join = [peer.peer_addr for peer in cluster.nodes if peer is not node]
            cluster.settle()
            yield cluster
        finally:
            for log in cluster.directory.glob("*.log"):
                shutil.copy(log, folder)


@contextmanager
def _watching(journal: Journal, pulse: Path) -> Iterator[None]:
    done = threading.Event()
    sync = functools.partial(stalls.sync, pulse)
    watcher = threading.Thread(target=stalls.watch, args=(journal, done, sync))
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _read_back(so_far: history.History, callers: Sequence[Caller]) -> None:
    """Reads every key that was ever written, so that no loss goes unseen for want of a reader."""
    turns = itertools.cycle(callers)
    for calls in so_far.by_subject("put", "compile"):
        next(turns).find(calls[0].subject)
    for calls in so_far.by_subject("register_key"):
        for key in {call.args["key"] for call in calls}:
            next(turns).fingerprint(calls[0].subject, key)
    for caller in callers:
        caller.count()
