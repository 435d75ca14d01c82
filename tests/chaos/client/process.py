"""The life of a client process: its threads, and the lines by which the run steers it."""

import itertools
import json
import os
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import tpucache

from .. import stalls
from ..disks import Disks
from ..history import Journal
from .calls import Caller
from .meetings import Meeting
from .workload import Workload

THREADS = 3
WAIT_FOR_CALLBACK = 2.0


@dataclass(frozen=True)
class Orders:
    """What a client process is started with."""

    process: str
    number: int
    seed: int
    began: float
    pause: float
    """The mean time between a thread's steps."""
    history: str
    home: dict[str, str]
    """Its own list of addresses, by the names of their nodes."""
    sockets: dict[str, str]
    data_dirs: dict[str, str]


def main(connect: Callable[[str], tpucache.Client] = tpucache.Client) -> None:
    """Calls until it reads "finish". It answers any other line from inside a callback if it can."""
    orders = Orders(**json.loads(sys.argv[1]))
    journal = Journal(Path(orders.history), orders.process)
    disks = Disks({node: Path(directory) for node, directory in orders.data_dirs.items()})
    home = Caller(connect(",".join(orders.home.values())), list(orders.home), journal, disks)
    away = [Caller(connect(addr), [node], journal, disks) for node, addr in orders.sockets.items()]
    done = threading.Event()

    def work(thread: int) -> None:
        dice = random.Random(f"{orders.seed} {orders.process} {thread}")
        workload = Workload(home, away, dice, orders.began)
        while not done.wait(dice.uniform(0, 2 * orders.pause)):
            workload.step()

    def meet() -> None:
        for second in itertools.count(int(time.monotonic() - orders.began) + 1):
            lead = orders.began + second - time.monotonic()
            if done.wait(lead):
                return
            meeting = Meeting.of_second(orders.seed, second)
            # A thread for each, which its deadline ends, so that a stuck one delays no other.
            if lead > -1 and orders.number in meeting.members:
                threading.Thread(target=meeting.attend, args=(home, orders.number)).start()

    threading.excepthook = _die
    # It goes on while the last calls end.
    threading.Thread(target=stalls.watch, args=(journal, threading.Event()), daemon=True).start()
    threads = [threading.Thread(target=work, args=(thread,)) for thread in range(THREADS)]
    for thread in [*threads, threading.Thread(target=meet)]:
        thread.start()
    while input() != "finish":
        home.called_back.clear()
        print(home.called_back.wait(WAIT_FOR_CALLBACK))
    done.set()


def _die(failure: threading.ExceptHookArgs) -> None:
    """A client that has lost a thread would quietly test less."""
    traceback.print_exception(failure.exc_value)
    os._exit(1)
