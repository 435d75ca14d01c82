"""What the tests' JAX processes import: small programs, and a line for each compile by XLA.

Compiles are counted where JAX hands over to XLA, so no test has to take the plugin's word.
`python probe.py SCRIPT ARGUMENTS` runs an unchanged script under the same watch.
"""

import argparse
import functools
import runpy
import sys
import threading

import jax
import numpy as np
from jax._src import compiler
from jax._src.lib import _jax

X = np.ones((2, 2), np.float32)

a_compile_began = threading.Event()
_holding = threading.Event()
_telling_loads = threading.Event()
_loaded = []


def say(*words):
    sys.stdout.write(" ".join(map(str, words)) + "\n")


def lower(number=0, argument=X):
    """The program jit_f<number>. Its product keeps it from looking trivial."""

    def function(x):
        return (x @ x.T).sum() + number

    function.__name__ = f"f{number}"
    return jax.jit(function).lower(argument)


def run(number=0):
    """Says 8 + number."""
    say(int(lower(number).compile()(X)))


def hold_compiles():
    """Each compile waits for a line: "raise" fails it, and "all" lets later ones pass too."""
    _holding.set()


def tell_loads():
    """Says "loading" whenever XLA is given serialized bytes."""
    _telling_loads.set()


def tell_waits():
    """Says "waiting" once the cluster has made this process wait for another."""
    from tpucache.jax._store import Store

    wait_for = Store.wait_for

    def telling(store, key, seconds, on_wait):
        return wait_for(store, key, seconds, lambda holder: (on_wait(holder), say("waiting")))

    Store.wait_for = telling


def join_job():
    """Joins the jax.distributed job that the command line names, and returns the rank."""
    parser = argparse.ArgumentParser()
    for flag in ("--coordinator", "--rank", "--ranks"):
        parser.add_argument(flag)
    job = parser.parse_args()
    jax.distributed.initialize(
        job.coordinator,
        int(job.ranks),
        int(job.rank),
        cluster_detection_method="deactivate",
        coordinator_bind_address=job.coordinator,
    )
    return int(job.rank)


def across(devices):
    """An array with a row on each of the devices, in that order."""
    sharding = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), ("d",)), jax.P("d"))
    return jax.make_array_from_callback((len(devices), 2), sharding, lambda _: X[:1])


def was_loaded(compiled):
    """Whether the executable came from serialized bytes, not straight from the compiler."""
    return any(compiled.runtime_executable() is executable for executable in _loaded)


def _watched_compile(backend, module, *rest, compile=compiler.backend_compile_and_load):
    say("compiling", module.operation.attributes["sym_name"].value)
    a_compile_began.set()
    if _holding.is_set():
        match input():
            case "raise":
                raise ZeroDivisionError
            case "all":
                _holding.clear()
    return compile(getattr(backend, "real", backend), module, *rest)


def _watched_load(*arguments, load=_jax.Client.deserialize_executable):
    if _telling_loads.is_set():
        say("loading")
    _loaded.append(executable := load(*arguments))
    return executable


class _PosingAsGpu:
    platform = "gpu"

    def __init__(self, real):
        self.real = real

    def __getattr__(self, name):
        return getattr(self.real, name)


def pose_as_gpu():
    """Makes the CPU back end give its platform as "gpu" to JAX's cache code and to the plugin."""
    stock = compiler.compile_or_get_cached
    compiler.compile_or_get_cached = lambda backend, *rest: stock(_PosingAsGpu(backend), *rest)


compiler.backend_compile_and_load = _watched_compile
_jax.Client.deserialize_executable = _watched_load
# Gloo would otherwise listen on whatever address the host's name has.
_jax.make_gloo_tcp_collectives = functools.partial(
    _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
)

if __name__ == "__main__":
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
