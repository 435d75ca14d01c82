"""The parts of a key, as notes that people can read and the node can compare.

core/src/why/differences.rs reads them. Every node keeps each entry's notes, so they are short.
"""

import contextlib
import functools
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from typing import Any

import jaxlib.version

from . import _internals
from ._arguments import argument_types
from ._flags import Flags
from ._internals import KeyInputs
from ._log import printable
from ._machine import processor

_DIGEST_CHARACTERS = 12
_VALUE_CHARACTERS = 120
_PART_BYTES = 2048

# Anything can be put in XLA_FLAGS or LIBTPU_INIT_ARGS, and anyone who may read sees the notes.
_SECRET_NAME = re.compile("token|secret|passw|credential|auth(?!or)|key", re.I)
_SECRET_VALUE = re.compile(r"://.*[@?]")


def describe(inputs: KeyInputs, flags: Flags, devices: Iterable[Any]) -> dict[str, str]:
    """The parts at any length. `devices` are the program's."""
    backend = inputs.backend
    platform = dict.fromkeys((backend.platform, *backend.platform_version.split()))
    topology = {
        "device_kind": backend.devices()[0].device_kind,
        "devices": backend.device_count(),
        "processes": len({device.process_index for device in backend.devices()}),
        **_hardware(backend),
    }
    parts = {
        "program": inputs.program_digest()[:_DIGEST_CHARACTERS],
        "arguments": _arguments(argument_types(inputs.module)),
        "jaxlib": jaxlib.version.__version__,
        "libtpu": _libtpu_version() if backend.platform == "tpu" else "",
        "platform": _abridged(" ".join(platform), 2 * _VALUE_CHARACTERS),
        "xla_flags": _flags(_internals.hashed_xla_flags(), flags),
        "devices": _devices([device.id for device in devices]),
        "options": _table(inputs.options_digest(), inputs.unusual_options()),
        "topology": _table(inputs.topology_digest(), topology),
        "compression": _internals.files.compression(),
        "custom_hook": (hook := inputs.custom_hook()) and _digest(hook),
    }
    return {f"key.{name}": part for name, part in parts.items() if part}


def as_notes(parts: dict[str, str]) -> dict[str, str]:
    """The parts without the lines that would take each over its size limit."""

    def fitting(part: str) -> Iterator[str]:
        room = _PART_BYTES
        for line in part.split("\n"):
            if (size := len(line.encode()) + 1) <= room:
                room -= size
                yield line

    return {name: "\n".join(fitting(part)) for name, part in parts.items()}


def _hardware(backend: Any) -> dict[str, object]:
    """What sets two topologies of as many devices apart."""
    if backend.platform == "cpu":
        return {"processor": processor()}
    places = [getattr(device, "coords", ()) for device in backend.devices()]
    shape = "x".join(str(max(axis) + 1) for axis in zip(*places, strict=False))
    slices = len({getattr(device, "slice_index", 0) for device in backend.devices()})
    return {"shape": shape, "slices": slices}


def _devices(ids: list[int]) -> str:
    if len(ids) == 1:
        return f"device {ids[0]}"
    in_order = ids == list(range(ids[0], ids[0] + len(ids)))
    listed = f"{ids[0]} to {ids[-1]}" if in_order else ", ".join(map(str, ids))
    return f"devices {_abridged(listed, _VALUE_CHARACTERS)}"


def _arguments(types: list[str]) -> str:
    """Each type with its positions. The rare ones go first: a batch is what usually changes."""
    positions = defaultdict(list)
    for position, name in enumerate(types, start=1):
        positions[name].append(str(position))
    rarest_first = sorted(positions.items(), key=lambda item: len(item[1]))
    return _lines([f"count={len(types)}", *(f"{name}={','.join(at)}" for name, at in rarest_first)])


def _flags(words: list[str], flags: Flags) -> str:
    dump = json.loads(flags.dump or "[]")
    settings = defaultdict(list)
    for name, value in map(_flag, words + dump):
        settings[name].append(value)
    rows = {name: ", then ".join(values) for name, values in settings.items()}
    if flags.correction:
        rows["their order, or those that the back end started with,"] = _hidden(flags.correction)
    return _table(_digest(" ".join(words) + flags.correction + flags.dump), rows) if rows else ""


def _flag(word: str) -> tuple[str, str]:
    name, has_value, value = word.partition("=")
    if not name.startswith("-"):  # The value of the flag before it, which may be a secret.
        return f"the word {_hidden(word)}", "given"
    return name, value if has_value else "true"


def _table(digest: str, rows: Mapping[str, object]) -> str:
    lines = (f"{name[:_VALUE_CHARACTERS]}={_shown(name, value)}" for name, value in rows.items())
    return _lines([f"digest={digest[:_DIGEST_CHARACTERS]}", *lines])


def setting_in_public(word: str) -> str:
    """A word such as `--name=value`, without what the notes would hide."""
    name, _, value = word.partition("=")
    if not word.startswith("-"):
        return _hidden(word, joint="")
    return f"{name}={_hidden(value, joint='')}" if value and _is_secret(name, value) else word


def _is_secret(name: str, text: str) -> bool:
    is_switch = text.lower() in ("true", "false")
    return not is_switch and bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(text))


def _shown(name: str, value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return _hidden(text) if _is_secret(name, text) else _abridged(text, _VALUE_CHARACTERS)


def _abridged(text: str, most: int) -> str:
    return f"{text[:most]}...#{_digest(text)[:4]}" if len(text) > most else text


def _hidden(text: str, joint: str = " ") -> str:
    """Replaces a secret by a hash long enough to show a change, but too short to check a guess."""
    return f"(hidden{joint}#{_digest(text)[:3]})"


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGEST_CHARACTERS]


@functools.cache
def _libtpu_version() -> str:
    """The version of libtpu's wheel. A library loaded by its path shows only in the platform."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version("libtpu")
    return ""
