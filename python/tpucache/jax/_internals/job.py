"""This process's place in a `jax.distributed` job."""

import contextlib
import functools
import uuid
from typing import Any

from .fit import find, src


def coordinator() -> Any:
    """The client of the job's key-value store, or None outside a job."""
    return find("distributed.global_state.client")


def job_size() -> int:
    return int(src.distributed.global_state.num_processes)


def job_rank() -> int:
    return int(src.distributed.global_state.process_id)


def is_first_process() -> bool:
    return not find("distributed.global_state.process_id")


@functools.cache
def job_id() -> str | None:
    """A name that the processes of one `jax.distributed` job share with no other."""
    if (client := coordinator()) is None:
        return None
    with contextlib.suppress(RuntimeError):  # The first proposal stands and the rest are refused.
        client.key_value_set("tpucache/job", uuid.uuid4().hex)
    return str(client.blocking_key_value_get("tpucache/job", 60_000))
