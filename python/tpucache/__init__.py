"""A compilation cache for XLA that spans a cluster.

`Client` talks to a node. JAX needs no code at all: see `tpucache.jax`.
"""

import importlib
from types import ModuleType

from ._errors import (
    Disagreement,
    Error,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    RendezvousFailed,
    RendezvousTimeout,
    ResourceExhausted,
    Unavailable,
)
from ._native import Client, Declined, Fingerprints, Found, Key, Lease, __version__
from ._values import Entry, EntryInfo, Program

__all__ = [
    "Client",
    "Declined",
    "Disagreement",
    "Entry",
    "EntryInfo",
    "Error",
    "Fingerprints",
    "Found",
    "InvalidArgument",
    "Key",
    "Lease",
    "NotFound",
    "PermissionDenied",
    "Program",
    "RendezvousFailed",
    "RendezvousTimeout",
    "ResourceExhausted",
    "Unavailable",
    "__version__",
]


def __getattr__(name: str) -> ModuleType:
    """Loads `tpucache.jax` on first use, since it imports JAX."""
    if name == "jax":
        return importlib.import_module(".jax", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
