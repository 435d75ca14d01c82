"""A client process of a run, with a bug for each rule between it and the real client.

Each bug strikes on keys of its own, so that it cannot hide another.
"""

import dataclasses
import json
import sys
import time
from pathlib import Path

import tpucache
from chaos.client.process import main
from chaos.disks import Disks
from chaos.rules.deadlines import MEETING_IN_CALM

ORDERS = json.loads(sys.argv[1])
DISKS = Disks({node: Path(directory) for node, directory in ORDERS["data_dirs"].items()})


def lane(key):
    """Such as "kept 1": the kind of the key, and its number modulo three."""
    kind, number = key.split("/")
    return f"{kind} {int(number) % 3}"


class Wrapper:
    def __init__(self, real):
        self.real = real

    def __getattr__(self, name):
        return getattr(self.real, name)


class FaultyFingerprints(Wrapper):
    def register_value(self, intermediate, value):
        self.real.register_value(intermediate, value)
        return True

    def __len__(self):
        return len(self.real)


class FaultyClient(Wrapper):
    @property
    def fingerprints(self):
        return FaultyFingerprints(self.real.fingerprints)

    def put(self, key, value, wait):
        info = self.real.put(key, value, wait)
        if info.created and info.durable and lane(key) in ("kept 0", "kept 1"):
            # Real damage, behind the cluster's back: to every copy, or to all but one.
            copies = [file for file in DISKS.files(value).values() if file.exists()]
            for file in copies[lane(key) == "kept 1" :]:
                file.unlink()
        return dataclasses.replace(info, uid=1) if lane(key) == "kept 2" else info

    def get(self, key):
        value = self.real.get(key)
        return value[:-1] if value and lane(key) == "churn 0" else value

    def remove(self, key):
        if lane(key) == "churn 1":
            return self.real.get(key) is not None
        return self.real.remove(key)

    def view(self, key):
        if lane(key) == "churn 2":
            raise tpucache.Unavailable("planted")
        return self.real.view(key)

    def get_or_compile(self, key, compile, timeout):
        if key.startswith("compiled/"):
            value = compile()
            return self.real.get_or_compile(key, lambda: value, timeout)
        return self.real.get_or_compile(key, compile, timeout)

    def rendezvous(self, name, function, *, value, **how):
        return function([value])

    def barrier(self, name, *, timeout, **how):
        time.sleep(timeout + 2 * MEETING_IN_CALM)
        raise tpucache.RendezvousTimeout("planted")


main(lambda addr: FaultyClient(tpucache.Client(addr)))
