"""Every private name of JAX's that the plugin depends on. No other package may use one.

Names are looked up when they are used, so this imports on any JAX; `misfit` says if it fits.
"""

from . import cache_object, files, phases, reporting, start_up
from .fit import Misfit, misfit
from .hooks import before_each_compile, intercept
from .job import coordinator, is_first_process, job_id, job_rank, job_size
from .key_inputs import KeyInputs, hashed_xla_flags, is_hashed, keeps_order_of_flags, module_digest
from .program import Executable, Program, load_as_compiled
from .saving import mend_saving, note_source
from .stages import compiler_options, device_list, module_name

__all__ = [
    "Executable",
    "KeyInputs",
    "Misfit",
    "Program",
    "before_each_compile",
    "cache_object",
    "compiler_options",
    "coordinator",
    "device_list",
    "files",
    "hashed_xla_flags",
    "intercept",
    "is_first_process",
    "is_hashed",
    "job_id",
    "job_rank",
    "job_size",
    "keeps_order_of_flags",
    "load_as_compiled",
    "mend_saving",
    "misfit",
    "module_digest",
    "module_name",
    "note_source",
    "phases",
    "reporting",
    "start_up",
]
