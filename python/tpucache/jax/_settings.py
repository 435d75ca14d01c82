"""What the environment and JAX's configuration ask of the plugin.

All is read when it is needed, since programs change both after they have imported JAX.
"""

import enum
import os

import jax

from ._journal import warn_once


class Mode(enum.StrEnum):
    READ_WRITE = "read-write"
    READ_ONLY = "read-only"
    REFRESH = "refresh"


def mode() -> Mode:
    text = os.environ.get("TPUCACHE_MODE") or Mode.READ_WRITE
    try:
        return Mode(text)
    except ValueError:
        # A misspelt "read-only" must not write.
        warn_once("mode", f"TPUCACHE_MODE={text} is none of {', '.join(Mode)}; storing nothing")
        return Mode.READ_ONLY


def disabled() -> bool:
    return _is_set("TPUCACHE_DISABLE")


def verbose() -> bool:
    return _is_set("TPUCACHE_VERBOSE")


def why_caching_is_off() -> str | None:
    if _is_set("VLLM_DISABLE_COMPILE_CACHE"):
        return "VLLM_DISABLE_COMPILE_CACHE is set"
    if not jax_flag("jax_enable_compilation_cache"):
        return "jax_enable_compilation_cache is off"
    return None


def profile_guided() -> bool:
    return jax_flag("jax_enable_pgle") or jax_flag("jax_compilation_cache_expect_pgle")


def flags_ask_for_a_dump() -> bool:
    variables = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")
    return any("--xla_dump_to" in os.environ.get(name, "") for name in variables)


def leases_at_once() -> int:
    """How many programs this process may reserve for itself: by default, one for each core."""
    if text := os.environ.get("TPUCACHE_LEASES"):
        if text.isdecimal() and int(text) > 0:
            return int(text)
        warn_once("leases", f"TPUCACHE_LEASES={text} is not a positive number; ignoring it")
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def min_compile_seconds() -> float:
    return float(getattr(jax.config, "jax_persistent_cache_min_compile_time_secs", 0))


def min_entry_bytes() -> int:
    return int(getattr(jax.config, "jax_persistent_cache_min_entry_size_bytes", 0))


def jax_flag(name: str) -> bool:
    """A switch of JAX's. One that this version lacks is off."""
    return bool(getattr(jax.config, name, False))


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")
