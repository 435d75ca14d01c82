"""Checks that all processes of a job lowered the same program, and says how they differ."""

import itertools
import json
import os
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping

import jax
import jaxlib.version
from jax.stages import Lowered

from .._errors import Disagreement
from . import _internals, _settings
from ._key_parts import setting_in_public
from ._log import warn_once
from ._plugin import installed

# The settings of JAX's that reach XLA as options, and so leave no mark on the program.
_COMPILER_SETTINGS = (
    "jax_disable_most_optimizations",
    "jax_exec_time_optimization_effort",
    "jax_memory_fitting_effort",
    "jax_memory_fitting_level",
    "jax_optimization_level",
    "jax_xla_profile_version",
)


def agree_on(
    lowered: Lowered,
    *,
    name: str | None = None,
    rank: int | None = None,
    size: int | None = None,
    timeout: float | None = 600,
    warn_after: float = 30,
) -> None:
    """Returns once every process of the job has come here with the same program.

    Otherwise all of them raise `Disagreement`, which names the ranks that differ and in what, or
    `RendezvousTimeout`, which names those that never came. Without a cache it warns and returns.

    `rank` and `size` are by default JAX's. `name` tells this job from others that use the cache;
    `jax.distributed` supplies one, and TPUCACHE_JOB does for other jobs.
    """
    rank = jax.process_index() if rank is None else rank
    size = jax.process_count() if size is None else size
    if _settings.disabled() or (rank, size) == (0, 1):
        return
    if not (plugin := installed()):
        warn_once("agree_on", "agree_on checks nothing, since the plugin is off: set TPUCACHE_ADDR")
        return
    job = name or _internals.job_id() or os.environ.get("TPUCACHE_JOB", "")
    value = json.dumps(_describe(lowered)).encode()
    try:
        plugin.cache.store.agree(f"jax/agree_on/{job}", rank, size, value, timeout, warn_after)
    except Disagreement as disagreement:
        disagreement.args = (_explain(disagreement.ranks_by_value),)
        raise


def _describe(lowered: Lowered) -> dict[str, str]:
    """Each aspect that must be the same everywhere, in words that a user can compare."""
    module = lowered.compiler_ir("stablehlo")
    shapes = ", ".join(f"{a.dtype}{list(a.shape)}" for a in jax.tree.leaves(lowered.args_info))
    signature = f"{_internals.module_name(module)}({textwrap.shorten(shapes, 200)})"
    settings = {name: jax.config.values.get(name) for name in _COMPILER_SETTINGS}
    options = sorted((settings | _internals.compiler_options(lowered)).items())
    given = [f"{key}={value}" for key, value in options if value is not None]
    devices = _internals.device_list(lowered)
    # A program for a process's own devices is rightly on other ones in each process.
    shared = devices is not None and not devices.is_fully_addressable
    backend = (devices or jax.devices())[0].client
    return {
        "program": f"{signature} with digest {_internals.module_digest(module)[:16]}",
        "flags": " ".join(map(setting_in_public, _internals.hashed_xla_flags())),
        "options": " ".join(setting_in_public(f"--{it}").removeprefix("--") for it in given),
        "devices": _ranges(device.id for device in devices) if shared else "local ones",
        "versions": f"jax={jax.__version__} jaxlib={jaxlib.version.__version__} "
        f"platform={'_'.join(backend.platform_version.split())}",
    }


def _explain(ranks_by_value: Mapping[bytes, Iterable[int]]) -> str:
    aspects: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for value, ranks in ranks_by_value.items():
        for aspect, text in json.loads(value).items():
            aspects[aspect][text].extend(ranks)
    differing = {aspect: sides for aspect, sides in aspects.items() if len(sides) > 1}
    lines = [f"the processes differ in their {', '.join(differing)}"]
    for aspect, sides in differing.items():
        lines.append(f"  {aspect}:")
        # Of a list of settings, only those that set the sides apart are worth reading.
        is_list = aspect in ("flags", "options", "versions")
        common = set.intersection(*(set(text.split()) for text in sides)) if is_list else set()
        for text, ranks in sorted(sides.items(), key=lambda side: min(side[1])):
            own = " ".join(word for word in text.split() if word not in common)
            who = f"rank{'s' * (len(ranks) > 1)} {_ranges(sorted(ranks))}"
            lines.append(f"    {who}: {own or 'not set'}")
    return "\n".join(lines)


def _ranges(numbers: Iterable[int]) -> str:
    """As in "0-2, 5", in the order given."""
    runs = itertools.groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
