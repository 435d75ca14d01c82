"""Chooses the calls on entries and fingerprints.

Clients collide without talking to each other, since all of them derive their keys from the clock.
"""

import random
import time
from collections import deque
from collections.abc import Sequence

from ..history import Call
from .calls import Caller

# Sent inline; handed over as a file; and spread in several chunks.
SIZES = {(16, 8_000): 90, (70_000, 130_000): 7, (300_000, 1_500_000): 3}
COMPILE_SECONDS = (0.02, 0.4)
COMPILE_TIMEOUT = 3
# Keys, intermediates and values in a family of fingerprints. The checker's search grows with it.
FAMILY = 3


class Workload:
    """One thread's calls. `home` is its own client, and `away` has one for every node."""

    def __init__(
        self, home: Caller, away: Sequence[Caller], dice: random.Random, began: float
    ) -> None:
        self.home = home
        self.away = away
        self.dice = dice
        self.began = began
        self.seen: deque[tuple[str, int]] = deque(maxlen=16)

    def step(self) -> None:
        weights = {
            self.churn: 40,
            self.keep: 12,
            self.revisit: 8,
            self.share_compile: 12,
            self.register: 22,
            self.follow_uid: 4,
            self.home.count: 2,
        }
        self.dice.choices(list(weights), list(weights.values()))[0]()

    def churn(self) -> None:
        """A few keys that everyone writes and removes. Each is left alone after half a minute."""
        key = f"churn/{self._tick(5) + self.dice.randrange(6)}"
        action = self.dice.choices(("put", "remove", "compile", "read"), (5, 2, 2, 6))[0]
        match action:
            case "put":
                self._put(key)
            case "remove":
                self.home.remove(key)
            case "compile":
                self._compile(key)
        # Straight after a write, another node is most likely to be behind.
        self._read(self.home if action == "read" else self.dice.choice(self.away), key)

    def keep(self) -> None:
        """Keys that are never removed and seldom read, so that they depend on their two copies."""
        self._put(f"kept/{self._tick(0.5)}")

    def revisit(self) -> None:
        self._read(self.home, f"kept/{self._tick(0.5) - self._age(self._tick(0.5))}")

    def share_compile(self) -> None:
        self._compile(f"compiled/{self._tick(1)}")

    def follow_uid(self) -> None:
        if self.seen:
            self.home.lookup_uid(*self.dice.choice(self.seen))

    def register(self) -> None:
        """A family has so few keys, intermediates and values that most of its calls compete."""
        now = self._tick(1)
        if self.dice.random() < 0.25:
            earlier = now - self._age(now)
            self.home.fingerprint(str(earlier), self._number(earlier))
            return
        family = str(now)
        key, intermediate = self._number(now), self._number(now)
        if self.dice.random() < 0.8:
            self.home.register_key(family, key, intermediate)
        self.home.register_value(family, intermediate, f"value {self._number(now)}")
        self.dice.choice(self.away).fingerprint(family, key)

    def _number(self, family: int) -> int:
        return FAMILY * family + self.dice.randrange(FAMILY)

    def _tick(self, seconds: float) -> int:
        return int((time.monotonic() - self.began) / seconds)

    def _age(self, most: int) -> int:
        """From 0 to `most`, and more often young than old."""
        return round(most * self.dice.random() ** 3)

    def _value(self) -> bytes:
        sizes = self.dice.choices(list(SIZES), list(SIZES.values()))[0]
        return self.dice.randbytes(self.dice.randint(*sizes))

    def _put(self, key: str) -> None:
        self._note(self.home.put(key, self._value(), wait=self.dice.random() < 0.8))

    def _compile(self, key: str) -> None:
        self.home.compile(key, self._value(), self.dice.uniform(*COMPILE_SECONDS), COMPILE_TIMEOUT)

    def _read(self, caller: Caller, key: str) -> None:
        self._note(self.dice.choice((caller.get, caller.view, caller.find))(key))

    def _note(self, call: Call) -> None:
        if "uid" in call.result:
            self.seen.append((call.subject, call.result["uid"]))
