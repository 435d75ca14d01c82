"""The parts of a key, as notes that people can read and the node can compare.

core/src/why/differences.rs reads them. Every node keeps each entry's notes, so they are short.
"""

import contextlib
import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from importlib import metadata

import jaxlib.version

from . import _internals
from ._arguments import argument_types
from ._internals import Hashed
from ._journal import printable

_DIGEST_CHARACTERS = 12
_VALUE_CHARACTERS = 120
_PART_BYTES = 2048

# Anything can be put in XLA_FLAGS or LIBTPU_INIT_ARGS, and anyone who may read sees the notes.
_SECRET_NAME = re.compile("token|secret|passw|credential|auth(?!or)|key", re.I)
_SECRET_VALUE = re.compile(r"://.*[@?]")


def describe(hashed: Hashed) -> dict[str, str]:
    backend, flags = hashed.backend, _internals.hashed_xla_flags()
    platform = dict.fromkeys((backend.platform, *backend.platform_version.split()))
    topology = {
        "device_kind": hashed.devices.flat[0].device_kind,
        "devices": backend.device_count(),
        "processes": len({device.process_index for device in backend.devices()}),
    }
    parts = {
        "program": hashed.program_digest()[:_DIGEST_CHARACTERS],
        "arguments": _arguments(argument_types(hashed.module)),
        "jaxlib": jaxlib.version.__version__,
        "libtpu": _libtpu_version() if backend.platform == "tpu" else "",
        "platform": " ".join(platform)[: 2 * _VALUE_CHARACTERS],
        "xla_flags": _table(_digest(" ".join(flags)), dict(map(_flag, flags))) if flags else "",
        "options": _table(hashed.options_digest(), hashed.unusual_options()),
        "topology": _table(hashed.topology_digest(), topology),
        "compression": _internals.compression(),
        "custom_hook": (hook := hashed.custom_hook()) and _digest(hook),
    }
    return {f"key.{name}": part for name, part in parts.items() if part}


def _arguments(types: list[str]) -> str:
    """Each type with its positions. The rare ones go first: a batch is what usually changes."""
    positions = defaultdict(list)
    for position, name in enumerate(types, start=1):
        positions[name].append(str(position))
    rarest_first = sorted(positions.items(), key=lambda item: len(item[1]))
    return _lines([f"count={len(types)}", *(f"{name}={','.join(at)}" for name, at in rarest_first)])


def _flag(word: str) -> tuple[str, str]:
    name, has_value, value = word.partition("=")
    if not name.startswith("-"):  # The value of the flag before it, which may be a secret.
        return f"the word {_hidden(word)}", "given"
    return name, value if has_value else "true"


def _table(digest: str, rows: Mapping[str, object]) -> str:
    lines = (f"{name[:_VALUE_CHARACTERS]}={_shown(name, value)}" for name, value in rows.items())
    return _lines([f"digest={digest[:_DIGEST_CHARACTERS]}", *lines])


def _shown(name: str, value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if text not in ("true", "false") and (_SECRET_NAME.search(name) or _SECRET_VALUE.search(text)):
        return _hidden(text)
    if len(text) > _VALUE_CHARACTERS:
        return f"{text[:_VALUE_CHARACTERS]}...#{_digest(text)[:4]}"
    return text


def _hidden(text: str) -> str:
    """Enough to show a change, and too little to check a guess against."""
    return f"(hidden #{_digest(text)[:3]})"


def _lines(lines: Iterable[str]) -> str:
    """Those that fit."""
    kept, room = [], _PART_BYTES
    for line in map(printable, lines):
        if (size := len(line.encode()) + 1) <= room:
            kept.append(line)
            room -= size
    return "\n".join(kept)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGEST_CHARACTERS]


@functools.cache
def _libtpu_version() -> str:
    """Of the wheel. A library that is loaded by its path shows only in the platform."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version("libtpu")
    return ""
