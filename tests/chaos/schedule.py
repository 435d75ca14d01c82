"""Turns a seed into the shape of the cluster and the faults that it will suffer."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

T = TypeVar("T")

NODES = 5
CLIENTS = 7

# From a blip, past each timeout of the product, to longer than its deadlines.
DURATIONS = [(0.1, 1.0), (1.0, 3.0), (3.0, 5.0), (5.0, 7.0), (10.5, 13.0), (20.0, 35.0)]
PAUSE = (2.5, 4.5)
# So that the next census can tell whether the lost copies were made again.
LONGER_AFTER_WIPE = 6.0


class Kind(StrEnum):
    KILL = "kill"
    STOP = "stop"
    FREEZE = "freeze"
    WIPE = "wipe"
    REFOUND = "wipe founder"
    """A wiped node starts without `--join`, and so founds a cluster of the same name."""
    RESTORE = "restore"
    """A node gets an older copy of its own data directory."""
    CLONE = "clone"
    """A node gets a copy of another's data directory."""
    HANG_DISK = "hang disk"
    STEP_CLOCK = "step clock"
    PARTITION = "partition"
    """No packet passes between the victims and the rest."""
    SEVER = "sever"
    """The first victim hears nothing from the others. All else passes."""
    CLOSE_PORT = "close port"
    """Nobody can dial the victim's peer port, but it can dial out."""
    KILL_CLIENT = "kill client"
    FREEZE_CLIENT = "freeze client"


CLIENT_KINDS = (Kind.KILL_CLIENT, Kind.FREEZE_CLIENT)
NETWORK_KINDS = (Kind.PARTITION, Kind.SEVER, Kind.CLOSE_PORT)
LOSSES = (Kind.WIPE, Kind.REFOUND, Kind.RESTORE, Kind.CLONE)
# To find these in a leader takes longer than a call waits for one.
HALF_DEATHS = (Kind.HANG_DISK, Kind.CLOSE_PORT)
NODE_KINDS = tuple(kind for kind in Kind if kind not in CLIENT_KINDS)
# A wrong clock excuses nothing.
TROUBLE_KINDS = tuple(kind for kind in NODE_KINDS if kind != Kind.STEP_CLOCK)

VICTIMS = {
    Kind.KILL: (1, 1, 2, 3, 5),
    Kind.STOP: (1, 2, 3, 4),
    Kind.FREEZE: (1, 1, 2, 3),
    Kind.WIPE: (1, 1, 2),
    Kind.REFOUND: (1,),
    Kind.RESTORE: (1,),
    Kind.CLONE: (1,),
    Kind.HANG_DISK: (1, 1, 2),
    Kind.STEP_CLOCK: (1,),
    Kind.PARTITION: (1, 2),
    Kind.SEVER: (2, 2, 3),
    Kind.CLOSE_PORT: (1,),
}


@dataclass(frozen=True)
class Strike:
    kind: Kind
    seats: tuple[int, ...]
    """A client's number, or nodes by their roles as the episode begins: 0 is the leader, then
    come the other voters, then the mirrors. A seed thus hits the same roles whoever is elected."""
    after: float
    lasts: float


@dataclass(frozen=True)
class Episode:
    """Faults that overlap. The cluster must be whole again before the next episode begins."""

    at: float
    strikes: tuple[Strike, ...]

    def spares_quorum(self, voters: int) -> bool:
        """Even a mirror counts as a loss, since it may have been given a vote by its turn."""
        on_nodes = [strike for strike in self.strikes if strike.kind in TROUBLE_KINDS]
        if any(s.kind in HALF_DEATHS and (0 in s.seats or len(on_nodes) > 1) for s in on_nodes):
            return False
        return sum(1 if s.kind == Kind.SEVER else len(s.seats) for s in on_nodes) <= voters // 2


@dataclass(frozen=True)
class Schedule:
    seed: int
    seconds: float
    voters: int
    episodes: tuple[Episode, ...]


def plan(seed: int, seconds: float) -> Schedule:
    """A schedule with every kind of fault, even if that takes longer than `seconds`."""
    dice = random.Random(seed)
    voters = dice.choice((3, 5))
    durations = [span for span in DURATIONS if span[0] <= seconds / 5] or DURATIONS[:1]
    episodes: list[Episode] = []
    at = dice.uniform(*PAUSE)
    decks = _deal(dice, NODE_KINDS), _deal(dice, CLIENT_KINDS), _deal(dice, durations)
    for kind, client_kind, duration in zip(*decks, strict=True):
        if at >= seconds and len(episodes) >= len(NODE_KINDS):
            break
        lasts = dice.uniform(*duration)
        client = Strike(client_kind, (dice.randrange(CLIENTS),), 0, lasts)
        strikes = (*_node_strikes(dice, kind, lasts, voters), client)
        episodes.append(Episode(at, strikes))
        at += max(strike.after + strike.lasts for strike in strikes) + dice.uniform(*PAUSE)
        at += LONGER_AFTER_WIPE if kind in LOSSES else 0
    return Schedule(seed, seconds, voters, tuple(episodes))


def _deal(dice: random.Random, cards: Sequence[T]) -> Iterator[T]:
    """Every card once, in any order, over and over."""
    return itertools.chain.from_iterable(dice.sample(cards, len(cards)) for _ in itertools.count())


def _node_strikes(dice: random.Random, kind: Kind, lasts: float, voters: int) -> Iterator[Strike]:
    seats = dice.sample(range(NODES), NODES)
    if dice.random() < 0.4:
        seats.sort(key=bool)  # The leader first.
    # A majority of voters without their disks is the one loss that takes a person to mend.
    count = min(dice.choice(VICTIMS[kind]), voters // 2 if kind == Kind.WIPE else NODES)
    yield Strike(kind, tuple(seats[:count]), 0, lasts)

    # Half the time, another node is hit while the cluster is still dealing with the first.
    # A copy has forgotten votes, which only a node that saw them can tell, so it is left alone.
    if count < NODES and kind not in (Kind.RESTORE, Kind.CLONE) and dice.random() < 0.5:
        kinds = [Kind.KILL, Kind.STOP, Kind.FREEZE]
        kinds += [] if kind in NETWORK_KINDS else [Kind.PARTITION]
        after = dice.uniform(0, lasts)
        yield Strike(dice.choice(kinds), (seats[count],), after, dice.uniform(0.1, 4))
