"""Bounded waits for conditions and for concurrent calls."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

POLL_SECONDS = 0.05


def wait_until(
    condition: Callable[[], T | None], what: str, timeout: float = 30, poll: float = POLL_SECONDS
) -> T:
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s in vain until {what}")
        time.sleep(poll)
    return result


def keeps(
    condition: Callable[[], object], what: str, seconds: float, poll: float = POLL_SECONDS
) -> None:
    """Fail if `condition` is ever false: the way to show that something does not happen."""
    deadline = time.monotonic() + seconds
    while condition():
        if time.monotonic() > deadline:
            return
        time.sleep(poll)
    raise AssertionError(f"it stopped being true that {what}")


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Fail if the block overruns a deadline that the product promises."""
    start = time.monotonic()
    yield
    took = time.monotonic() - start
    assert took <= seconds, f"took {took:.2f} s, where {seconds} s are promised"


def in_parallel(function: Callable[[T], R], items: Iterable[T], threads: int = 64) -> list[R]:
    """Call `function` on all items at once. The results come in the order of the items."""
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def all_raise(error: type[Exception], *calls: Callable[[], object]) -> None:
    """Fail unless each call raises `error`. They run at once, since each may take its time."""

    def check(call: Callable[[], object]) -> None:
        try:
            result = call()
        except error:
            return
        raise AssertionError(f"call {calls.index(call)} returned {result!r}, not {error.__name__}")

    in_parallel(check, calls)
