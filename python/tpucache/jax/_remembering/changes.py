"""Says what keeps a call from being the one that was remembered."""

from .. import _settings
from .records import Last, Records


def since_last_run(records: Records, function: str, place: str, details: dict[str, str]) -> str:
    """What differs from the call that had this `place` in the run before, or "" if none is known.

    Its key may differ too, so its record could not be found.
    """
    key = records.key(f"{function}.last", place)
    last, uid = records.get(key)
    blamed = _deepest_change(last.details, details) if last else ""
    if _settings.mode() is not _settings.Mode.READ_ONLY:
        records.put(key, Last(details, blamed), uid)
    if not blamed:
        return ""
    name = ".".join(blamed.split(".")[-4:])
    return f"`{name}` {'differs in every run' if blamed == last.blamed else 'has changed'}"


def _deepest_change(old: dict[str, str], new: dict[str, str]) -> str:
    """A part is noted before the whole that holds it."""
    return next((path for path, digest in new.items() if old.get(path, digest) != digest), "")
