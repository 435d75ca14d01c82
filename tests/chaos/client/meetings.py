"""The meeting of each second, which all clients derive from the seed, and a member's part in it.

A group meets a few times in a row under one name. A member leaves at the first round that it does
not pass, so the n-th calls of all members belong to the n-th round.
"""

import random
import time
from dataclasses import dataclass
from typing import Self

import tpucache

from ..history import Call
from ..schedule import CLIENTS
from .calls import Caller

ROUNDS = 3
LATEST_ARRIVAL = 0.06
# The shortest makes members give up just as the last one arrives; the longest outlasts an election.
TIMEOUTS = (0.04, 1.0, 5.0)


@dataclass(frozen=True)
class Meeting:
    name: str
    op: str
    members: list[int]
    """The numbers of the clients, in rank order."""
    timeout: float
    function_seconds: float
    function_raises: bool

    @classmethod
    def of_second(cls, seed: int, second: int) -> Self:
        dice = random.Random(f"{seed} meeting {second}")
        return cls(
            name=f"meeting/{second}",
            op=dice.choice(("barrier", "rendezvous", "rendezvous", "agree")),
            members=dice.sample(range(CLIENTS), dice.randint(2, 4)),
            timeout=dice.choice(TIMEOUTS),
            function_seconds=dice.choice((0, 0.3)),
            function_raises=dice.random() < 0.1,
        )

    def attend(self, caller: Caller, client: int) -> None:
        rank = self.members.index(client)
        time.sleep(random.Random(f"{self.name} {rank}").uniform(0, LATEST_ARRIVAL))
        for number in range(ROUNDS):
            if self._meet(caller, rank, number).outcome not in ("ok", "Disagreement"):
                return

    def _meet(self, caller: Caller, rank: int, number: int) -> Call:
        def function(values: list[bytes]) -> bytes:
            """Its result, or its error, tells this run from any other."""
            caller.work(call, self.function_seconds)
            if self.function_raises:
                raise ArithmeticError(call.id)
            return b" ".join([call.id.encode(), *values])

        # The members of an agreement agree in its first round only.
        value = "same" if self.op == "agree" and number == 0 else f"{number}:{rank}"
        size, timeout = len(self.members), self.timeout
        cache, name = caller.cache, self.name
        with caller.recording(
            self.op, name, round=number, rank=rank, size=size, value=value, timeout=timeout
        ) as call:
            if self.op == "barrier":
                cache.barrier(name, rank=rank, size=size, timeout=timeout)
            elif self.op == "rendezvous":
                result = cache.rendezvous(
                    name, function, rank=rank, size=size, value=value.encode(), timeout=timeout
                )
                runner, *values = result.decode().split()
                call.result = {"runner": runner, "values": values}
            else:
                try:
                    cache.agree(name, rank=rank, size=size, value=value.encode(), timeout=timeout)
                except tpucache.Disagreement as error:
                    sides = error.ranks_by_value.items()
                    said = {rank: side.decode() for side, ranks in sides for rank in ranks}
                    call.result["values"] = [said[rank] for rank in sorted(said)]
                    raise
        return call
