"""What the environment and JAX's configuration ask of the plugin.

Each setting is read when it is needed, since programs change both after they have imported JAX.
"""

import enum
import os

import jax

from ._log import warn_once

_THRESHOLD = "jax_persistent_cache_min_compile_time_secs"
_FIRST_THRESHOLD = getattr(jax.config, _THRESHOLD, None)


class Mode(enum.StrEnum):
    READ_WRITE = "read-write"
    READ_ONLY = "read-only"
    REFRESH = "refresh"
    REQUIRE = "require"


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
    if jax.config.values.get("jax_compilation_cache_dir") == "":
        return 'jax_compilation_cache_dir is ""'
    return None


def profile_guided() -> bool:
    return jax_flag("jax_enable_pgle") or jax_flag("jax_compilation_cache_expect_pgle")


def raises_errors() -> bool:
    return jax_flag("jax_raise_persistent_cache_errors")


def checks_contents() -> bool:
    return jax_flag("jax_compilation_cache_check_contents")


def explains_misses() -> bool:
    return jax_flag("jax_explain_cache_misses")


def loads_on_any_devices() -> bool:
    return _is_set("TPUCACHE_ANY_DEVICES")


def loads_ahead(platform: str) -> bool:
    """A wrong guess takes an accelerator's memory, so there the user has to ask for it."""
    if disabled() or why_caching_is_off() or checks_contents() or mode() is Mode.REFRESH:
        return False
    if os.environ.get("TPUCACHE_LOAD_AHEAD"):
        return _is_set("TPUCACHE_LOAD_AHEAD")
    guesses = os.environ.get("TPUCACHE_PREFETCH") != "0"
    return platform == "cpu" and guesses and _cores() > 1


def leases_at_once() -> int:
    """How many programs this process may reserve for itself: by default, one for each core."""
    if text := os.environ.get("TPUCACHE_LEASES"):
        if text.isdecimal() and int(text) > 0:
            return int(text)
        warn_once("leases", f"TPUCACHE_LEASES={text} is not a positive number; ignoring it")
    return _cores()


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def min_compile_seconds() -> float:
    return float(getattr(jax.config, _THRESHOLD, 0))


def keeps_small_programs() -> bool:
    """Whether the threshold is only JAX's default, which is meant for slow buckets."""
    # A threshold that the user sets is another object, even if it is the same number.
    untouched = getattr(jax.config, _THRESHOLD, None) is _FIRST_THRESHOLD
    return untouched and _FIRST_THRESHOLD == 1 and _THRESHOLD.upper() not in os.environ


def min_entry_bytes() -> int:
    return int(getattr(jax.config, "jax_persistent_cache_min_entry_size_bytes", 0))


def jax_flag(name: str) -> bool:
    """A switch of JAX's. One that this version lacks is off."""
    return bool(getattr(jax.config, name, False))


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")
