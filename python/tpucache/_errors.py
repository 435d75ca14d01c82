"""The errors that the client raises."""

from collections.abc import Iterable


class Error(Exception):
    """The base of all of tpucache's errors."""

    def __init_subclass__(cls) -> None:
        # Tracebacks should show the name that a user can import.
        if cls.__module__ == __name__ and not cls.__name__.startswith("_"):
            cls.__module__ = "tpucache"


class NotFound(Error, LookupError):
    """There is no such key, uid or index."""


class InvalidArgument(Error, ValueError):
    """An argument is malformed or over its limit. Nothing was changed."""


class _WrongType(InvalidArgument, TypeError):
    """An argument is not even of the right type."""


class Unavailable(Error):
    """No node answers, or it has no quorum. A change may have been made all the same."""


class PermissionDenied(Error):
    """The token is missing, unknown, or only for reading."""


class ResourceExhausted(Error):
    """The value is over the node's capacity, or something else is full."""


class RendezvousTimeout(Error):
    """Not all members arrived in time."""

    def __init__(self, message: str, missing_ranks: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.missing_ranks: list[int] = list(missing_ranks)


class RendezvousFailed(Error):
    """The function raised, its runner died, or the round's outcome is no longer known."""


class Disagreement(Error):
    """The members of an agreement hold different values."""

    def __init__(self, message: str, sides: Iterable[tuple[bytes, list[int]]] = ()) -> None:
        super().__init__(message)
        self.ranks_by_value: dict[bytes, list[int]] = dict(sides)
