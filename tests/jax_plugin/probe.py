"""What the tests' JAX processes import: small programs, and a line for each compile by XLA.

Compiles are counted where JAX hands over to XLA, so no test has to take the plugin's word.
`python probe.py SCRIPT ARGUMENTS` runs an unchanged script under the same watch.
"""

import argparse
import functools
import hashlib
import os
import runpy
import sys
import threading
import time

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


def hold_compiles(busy=True):
    """Each compile waits for a line: "raise" fails it, and "all" lets later ones pass too.

    Meanwhile it uses CPU time like a real one, unless it is to seem starved.
    """
    _holding.set()
    if busy:
        threading.Thread(target=_keep_busy, daemon=True).start()


def _keep_busy():
    """Holds the process at 0.6 cores. Under a third of a core, a waiter would race it."""
    a_compile_began.wait()
    began, used, block = time.monotonic(), time.process_time(), bytes(1 << 22)
    while _holding.is_set():
        if time.process_time() - used < 0.6 * (time.monotonic() - began):
            hashlib.sha256(block)
        else:
            time.sleep(0.05)


def run_small(count, start=0):
    """Runs so many programs of one line each, and says the sum of their results."""
    results = (jax.jit(lambda x, n=n: x + n)(np.int32(1)) for n in range(start, start + count))
    say(sum(map(int, results)))


def tell_events():
    """Says the last word of each event that JAX records of its cache's hits and misses."""

    def listen(event, **_):
        if event.endswith(("/cache_hits", "/cache_misses")):
            say(event.rpartition("/")[2])

    jax.monitoring.register_event_listener(listen)


def tell_loads():
    """Says "loading" whenever XLA is given serialized bytes."""
    _telling_loads.set()


def await_loads(count):
    while len(_loaded) < count:
        time.sleep(0.01)


def tell_waits():
    """Says "waiting" once the cluster has made this process wait for another."""
    from tpucache.jax._store import Store

    wait_for, told = Store.wait_for, set()

    def telling(store, key, seconds, on_wait):
        def tell(holder):
            on_wait(holder)
            if (key, holder) not in told:
                told.add((key, holder))
                say("waiting")

        try:
            return wait_for(store, key, seconds, tell)
        except KeyboardInterrupt:
            told.clear()
            raise

    Store.wait_for = telling


def join_job():
    """Joins the jax.distributed job that the command line names, and returns the rank."""
    parser = argparse.ArgumentParser()
    for flag in ("--coordinator", "--rank", "--ranks"):
        parser.add_argument(flag)
    job = parser.parse_args()
    # Gloo's threads greet on standard output, in the middle of other lines.
    sys.stdout = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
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


def _watched_load(*arguments, load=_jax.Client.deserialize_executable, **named):
    if _telling_loads.is_set():
        say("loading")
    _loaded.append(executable := load(*arguments, **named))
    return executable


class _Posing:
    def __init__(self, real, platform):
        self.real, self.platform = real, platform

    def __getattr__(self, name):
        return getattr(self.real, name)


def pose_as(platform):
    """Makes the CPU back end give that platform to JAX's cache code and to the plugin."""
    stock, posing = compiler.compile_or_get_cached, functools.cache(_Posing)
    compiler.compile_or_get_cached = lambda real, *rest: stock(posing(real, platform), *rest)


compiler.backend_compile_and_load = _watched_compile
_jax.Client.deserialize_executable = _watched_load
# Gloo would otherwise listen on whatever address the host's name has.
_jax.make_gloo_tcp_collectives = functools.partial(
    _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
)

if __name__ == "__main__":
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
