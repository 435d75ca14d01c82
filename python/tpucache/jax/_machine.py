"""The kind of machine that a program was compiled for."""

import contextlib
import functools
import hashlib
import itertools
from typing import Any

import jaxlib.version

from ._exit import cached_for_each_backend

MACHINE_NOTE = "machine"


@cached_for_each_backend
def machine(backend: Any) -> str:
    """A program that was stored under the same hash is safe to load before its key is known."""
    kind = processor() if backend.platform == "cpu" else backend.devices()[0].device_kind
    versions = jaxlib.version.__version__, backend.platform_version
    return _digest(repr((versions, kind, backend.device_count())))[:12]


@functools.cache
def processor() -> str:
    """The model, and a hash of the features that XLA compiles for."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
        rows = (line.partition(":") for line in itertools.takewhile(str.strip, file))
        facts = {name.strip(): value.strip() for name, _, value in rows}
        features = _digest(facts.get("flags") or facts.get("Features", ""))[:4]
        return f"{facts.get('model name', '')} #{features}".strip()
    return ""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
