"""What goes into an entry, and what a put says of it."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, repr=False)
class Program:
    """One core's executable and its metadata. Any buffer will do where bytes are named."""

    executable: bytes
    compiler_metadata: bytes = b""
    host_compute_metadata: bytes = b""
    may_modify_variables: bool = False

    def __repr__(self) -> str:
        return f"<Program of {len(self.executable)} bytes>"


@dataclass(frozen=True, slots=True)
class Entry:
    """One program for each core, and optionally as many again for sharding and unsharding."""

    main: Sequence[Program]
    sharding: Sequence[Program] | None = None
    unsharding: Sequence[Program] | None = None


@dataclass(frozen=True, slots=True)
class EntryInfo:
    """The entry that a key has after a put."""

    uid: int
    proto_keys: list[str]
    """`<key>:<core>` for each core, as `Client.lookup` takes it."""
    created: bool
    """False if the key was taken. The old value stays."""
    durable: bool
    """Whether a second node holds the value."""
