"""Every private name of JAX's that the plugin depends on. No other package may use one.

Names are looked up when they are used, so this imports on any JAX; `misfit` says if it fits.
"""

from .files import DirectoryFiles, compression
from .fit import misfit
from .hashed import Hashed, hashed_xla_flags, module_digest
from .hooks import intercept
from .job import is_first_process, job_id
from .program import Executable, Program
from .stages import compiler_options, device_list, module_name

__all__ = [
    "DirectoryFiles",
    "Executable",
    "Hashed",
    "Program",
    "compiler_options",
    "compression",
    "device_list",
    "hashed_xla_flags",
    "intercept",
    "is_first_process",
    "job_id",
    "misfit",
    "module_digest",
    "module_name",
]
