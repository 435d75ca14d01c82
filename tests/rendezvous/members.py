"""Members that wait in the background, and a look at who has come."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from harness import Node, wait_until

PATIENCE = 30


def member(call: Callable[..., Any], *arguments: Any, **options: Any) -> Future[Any]:
    """Make a call on a thread that a failed test can leave behind."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(call(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def results(members: list[Future[Any]]) -> list[Any]:
    return [each.result(PATIENCE) for each in members]


def errors(members: list[Future[Any]]) -> list[BaseException | None]:
    return [each.exception(PATIENCE) for each in members]


def await_ranks(node: Node, *ranks: int) -> None:
    """Wait until exactly these ranks are waiting, in whichever groups."""

    def waiting() -> list[int]:
        parties = [party for group in node.status()["groups"] for party in group["arrived"]]
        return sorted(rank for party in parties for rank in party["ranks"])

    wait_until(lambda: waiting() == sorted(ranks), f"ranks {ranks} are waiting")
