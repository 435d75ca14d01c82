"""This process's place in a `jax.distributed` job."""

import contextlib
import functools
import uuid

from .fit import src


def is_first_process() -> bool:
    return bool(src.distributed.global_state.process_id == 0)


@functools.cache
def job_id() -> str | None:
    """A name that the processes of one `jax.distributed` job share with no other."""
    if (coordinator := src.distributed.global_state.client) is None:
        return None
    with contextlib.suppress(RuntimeError):  # The first proposal stands and the rest are refused.
        coordinator.key_value_set("tpucache/job", uuid.uuid4().hex)
    return str(coordinator.blocking_key_value_get("tpucache/job", 60_000))
