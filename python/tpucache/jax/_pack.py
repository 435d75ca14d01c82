"""A pack: many small programs in one entry, so that they cost the catalog little.

Its value is a line of JSON, with `[key, compile seconds, size]` for each program, and then the
serialized executables in that order. Its key is `small_programs.FAMILY-DIGEST`, where DIGEST is
that of its first program's key. Its note `programs` lists what it holds.
"""

import hashlib
import json
from typing import Any, NamedTuple

import jaxlib.version

from ._exit import cached_for_each_backend

INDEX_NOTE = "programs"

_DIGEST_CHARACTERS = 64
# A collision of short digests only costs a read of the wrong pack.
_SHORT_DIGEST_CHARACTERS = 12


class SmallProgram(NamedTuple):
    serialized: bytes
    compile_seconds: float


Pack = dict[str, SmallProgram]


@cached_for_each_backend
def family(backend: Any) -> str:
    """Processes look only into the packs of their own family: those of a host like theirs.

    A host's own programs have its devices' ids in their keys, so the ids set it apart too.
    """
    devices = [(device.id, device.device_kind) for device in backend.local_devices()]
    traits = [jaxlib.version.__version__, backend.platform_version, backend.device_count(), devices]
    return f"small_programs.{hashlib.sha256(json.dumps(traits).encode()).hexdigest()[:12]}"


def key_of_pack(family: str, first_key: str) -> str:
    return f"{family}-{first_key[-_DIGEST_CHARACTERS:]}"


def short_digest(key: str) -> str:
    """What stands for a program in a pack's index."""
    return key[-_SHORT_DIGEST_CHARACTERS:]


def index(pack: Pack) -> str:
    """The first program's whole digest, which names the pack, and the others' short digests."""
    first, *others = pack
    return " ".join([first[-_DIGEST_CHARACTERS:], *map(short_digest, others)])


def size(pack: Pack) -> int:
    return sum(len(small.serialized) for small in pack.values())


def encode(pack: Pack) -> bytes:
    table = [[key, round(it.compile_seconds, 3), len(it.serialized)] for key, it in pack.items()]
    return b"".join([json.dumps(table).encode(), b"\n", *(it.serialized for it in pack.values())])


def decode(value: bytes) -> Pack:
    """Raises `ValueError` or `TypeError` if the value is not a pack."""
    pack, start = {}, value.index(b"\n") + 1
    for key, seconds, length in json.loads(value[:start]):
        pack[key] = SmallProgram(value[start : start + length], float(seconds))
        start += length
    if start != len(value):
        raise ValueError("its size is not that of its programs")
    return pack
