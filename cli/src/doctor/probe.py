"""What `tpucache doctor` runs in the job's Python. It prints one line of JSON.

It imports JAX, but starts no back end, so it does not take a TPU from a job.
"""

import sys

# A file in the working directory must not stand in for a module.
sys.path[:] = filter(None, sys.path)

import json  # noqa: E402
import os  # noqa: E402

report = {
    "python": sys.executable,
    "has_address": bool(os.environ.get("TPUCACHE_ADDR")),
    "hooked": "_tpucache_hook" in sys.modules,
}
for variable in ("TPUCACHE_DISABLE", "VLLM_DISABLE_COMPILE_CACHE"):
    if os.environ.get(variable, "") not in ("", "0"):
        report["turned_off_by"] = variable
# Otherwise the plugin might report this probe to the node as a worker that cannot use the cache.
os.environ["TPUCACHE_DISABLE"] = "1"

importing = "tpucache"
try:
    import tpucache

    report["tpucache"] = tpucache.__version__
    importing = "jax"
    import jax

    report["jax"] = jax.__version__
    if not jax.config.jax_enable_compilation_cache:
        report["turned_off_by"] = "JAX_ENABLE_COMPILATION_CACHE"
    importing = "tpucache"
    from tpucache.jax._internals import misfit

    if found := misfit():
        report["misfit"], report["limited"] = str(found), found.limited
except Exception as error:
    report[importing + "_error"] = "cannot import " + importing + ": " + str(error)
print(json.dumps(report))
