"""What all remembered calls of one process share."""

import collections
import functools
import os
import random
import sys
from typing import Any, Literal

import jax
import numpy as np

from ... import __version__
from .. import _internals, _settings
from .._exit import cached_for_each_backend
from .._flags import Flags
from .._log import print_line, printable
from .._machine import machine
from .._plugin import Plugin
from . import settings
from .guards import Ledger
from .programs import Sources
from .records import Records

_MOST_VERSIONS = 256

# core/src/jobs/traces.rs says what each means.
Fate = Literal["stale", "revoked", "traced", "recorded", "audited", "skipped"]


class Process:
    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin
        self.ledger = Ledger()
        self.sources = Sources()
        # How many calls each function has had with different arguments.
        self.calls: collections.Counter[str] = collections.Counter()
        self.records = functools.lru_cache(_MOST_VERSIONS)(functools.partial(Records, plugin.cache))
        self._luck = os.urandom(8).hex()
        plugin.cache.listeners.append(self.sources.note)

    @property
    def witness(self) -> str:
        return f"{self._luck} {os.getpid()}"

    @property
    def audits(self) -> bool:
        """All ranks of a job draw the same lot, so that after a mismatch they run one program."""
        return random.Random(_internals.job_id() or self._luck).random() < settings.audited_share()

    def circumstances(self) -> dict[str, Any]:
        """All but the module that goes into a program's key, and what a trace may ask of JAX."""
        flags = Flags()
        return {
            "versions": (sys.version, __version__, jax.__version__, np.__version__),
            "XLA_FLAGS": (_internals.hashed_xla_flags(), flags.correction, flags.dump),
            "devices": _devices(jax.devices()[0].client),
            "compression": _internals.files.compression(),
            "custom_hook": _internals.KeyInputs.custom_hook(),
        }

    def report(self, function: str, fate: Fate, reason: str, seconds: float) -> None:
        function, reason = printable(function), printable(reason)
        self.plugin.cache.run.traced(function, fate, reason, seconds)
        if _settings.verbose():
            print_line(f"{function}: {fate}, {seconds:.2f} s of tracing ({reason})")


@cached_for_each_backend
def _devices(backend: Any) -> str:
    topology = _internals.KeyInputs(backend, None, None, np.array(backend.devices()))
    own = [device.id for device in backend.local_devices()]
    return repr((machine(backend), topology.topology_digest(), backend.process_index(), own))
