"""What the user vouches for, and how often that is checked."""

import contextlib
import os
from collections.abc import Iterable
from typing import NamedTuple

from .._log import warn_once

_USUAL_AUDITS = 0.05


class Vouch(NamedTuple):
    """The user's word that traces depend only on what `version` names, and not on `ignored`."""

    version: str
    ignored: tuple[str, ...]


def vouch_for_all() -> Vouch | None:
    version = os.environ.get("TPUCACHE_CODE_VERSION", "")
    return Vouch(version, _ignored(())) if version.strip() else None


def vouch_for_one(version: str, ignore: Iterable[str]) -> Vouch:
    if not isinstance(version, str):
        raise TypeError(f"version must be a string, not {type(version).__name__}")
    if not version.strip():
        raise ValueError("version is empty: it must name all that the function's traces depend on")
    return Vouch(version, _ignored([ignore] if isinstance(ignore, str) else ignore))


def audited_share() -> float:
    if not (text := os.environ.get("TPUCACHE_AUDIT")):
        return _USUAL_AUDITS
    with contextlib.suppress(ValueError):
        if 0 <= (share := float(text)) <= 1:
            return share
    warn_once("audit", f"TPUCACHE_AUDIT={text} is not a number from 0 to 1; skipping no trace")
    return 1


def _ignored(more: Iterable[str]) -> tuple[str, ...]:
    names = [*os.environ.get("TPUCACHE_IGNORE", "").split(","), *more]
    return tuple(sorted({name.strip() for name in names} - {""}))
