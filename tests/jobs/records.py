"""Reads a job's record, and makes one up as the JAX plugin would report it."""

import random
from collections.abc import Iterable
from typing import Any

from harness import Node, rpc


def runs(node: Node, job: str) -> list[dict[str, Any]]:
    return node.cli("job", job, "--json").json()["runs"]


def names(node: Node, *flags: str) -> list[str]:
    return [job["name"] for job in node.cli("jobs", "--json", *flags).json()]


def report(node: Node, job: str, keys: Iterable[str], saved: float = 0, **fields: Any) -> None:
    """Sends the report, and returns once it is on record."""
    send_report(node, job, keys, saved, **fields)
    runs(node, job)


def send_report(node: Node, job: str, keys: Iterable[str], saved: float = 0, **fields: Any) -> None:
    """One more run of one rank, which has loaded the keys' programs in a second each."""
    keys = list(keys)
    timeline = [
        {"function": key, "programs": 1, "ended_ms": 1000 * place, "seconds": {"loading": 1}}
        for place, key in enumerate(keys, start=1)
    ]
    process = {"hits": len(keys), "seconds": {"loading": len(keys)}, "timeline": timeline}
    request = rpc.messages().RunReport(
        **{
            "run": random.getrandbits(64),
            "ranks": 1,
            "process": process | {"saved_seconds": saved},
            "programs": [{"key": key} for key in keys],
            **fields,
        }
    )
    with rpc.channel(node.addr) as channel:
        headers = [("tpucache-job-bin", job.encode())]
        rpc.stub(channel).ReportRun(request, metadata=headers, timeout=30)
