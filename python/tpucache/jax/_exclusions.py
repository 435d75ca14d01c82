"""The programs that the cache must keep away from, and why."""

from . import _internals, _settings
from ._flags import Flags
from ._internals import Program

# JAX leaves these out of the key too, but they do nothing once the program is compiled.
_HARMLESS_OPTIONS = (
    "xla_force_host_platform_device_count",
    "xla_gpu_cuda_data_dir",
    "xla_gpu_experimental_autotune_cache_mode",
    "xla_gpu_per_fusion_autotune_cache_dir",
    "xla_tpu_compiler_variant",
)


def why_left_to_jax(program: Program) -> str | None:
    """Why the program must go JAX's own way, as if there were no plugin."""
    if reason := _settings.why_caching_is_off():
        return reason
    # JAX's own sharing has every rank wait for the first, which must therefore compile.
    if _settings.jax_flag("jax_share_binary_between_hosts") and program.spans_processes:
        return "jax_share_binary_between_hosts is set"
    # A loaded executable has halted a TPU on such devices: jax-ml/jax#38004.
    on_tpu = program.platform == "tpu"
    if on_tpu and program.lacks_its_hosts_first_device and not _settings.loads_on_any_devices():
        return "a TPU program leaves out its host's first device; see TPUCACHE_ANY_DEVICES"
    return None


def why_not_cached(program: Program | None, flags: Flags) -> str | None:
    """Why the program can be neither read nor stored. With no program, this goes by the flags."""
    # An executable keeps its debug options, and would act on them in every job that hits it.
    for option in (*(program.options_given() if program else ()), *flags.names()):
        is_in_key = _internals.is_hashed(option) or option in flags.added_to_key
        if not is_in_key and option not in _HARMLESS_OPTIONS:
            return f"--{option} is set"
    if program and program.has_an_address_in_its_key:
        return (
            "custom_partitioning puts an address in the key, so that no other run can find it; "
            "jax_remove_custom_partitioning_ptr_from_cache_key drops the address, and with it "
            "any sign that the partitioning has changed"
        )
    return None
