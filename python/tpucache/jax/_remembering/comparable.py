"""The terms in which objects are taken apart and compared."""

from collections.abc import Iterable
from typing import Any

# Each part with its name, or with "" if users know it by none. A string is the whole value.
Parts = Iterable[tuple[str, Any]] | str

# Of an array or a file. Hashing more would take longer than most traces.
MOST_BYTES = 256 << 20


class Uncomparable(Exception):
    """Its text says what the value is, as in "a generator"."""


class Refusal(Exception):
    """A call cannot be remembered. Its text tells the user why."""


class ImpureProgram(Refusal):
    """The reason lies in the program itself, so it is not one that has been remembered."""


def check_size(array: Any) -> None:
    if array.nbytes > MOST_BYTES:
        raise Uncomparable(f"an array of over {MOST_BYTES >> 20} MiB")
