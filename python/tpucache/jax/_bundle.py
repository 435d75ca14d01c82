"""The bundle that TPUCACHE_BUNDLE names. Any trouble with it costs compiles and one warning."""

import os

from .._native import Bundle, Found
from . import _settings
from ._log import warn_once
from ._settings import Mode


def open_bundle() -> Bundle | None:
    if not (path := _path()) or _settings.mode() is Mode.REFRESH:
        return None
    try:
        return Bundle(path)
    except OSError as error:
        _warn("going on without", error)
        return None


def find(bundle: Bundle, key: str) -> tuple[Found, bytes] | None:
    try:
        return bundle.find(key)
    except OSError as error:
        _warn("passing over a part of", error)
        return None


def _path() -> str:
    return os.environ.get("TPUCACHE_BUNDLE", "")


def _warn(consequence: str, error: OSError) -> None:
    warn_once("bundle", f"{consequence} the bundle {_path()!r}: {error}")
