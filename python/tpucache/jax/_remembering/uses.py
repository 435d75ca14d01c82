"""The three uses of a trace that can be skipped: a call, `lower` and `eval_shape`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.stages import Compiled, Lowered

from . import jit, programs
from .call import Call, Outcome
from .jit import Invocation
from .lowered import StandIn
from .process import Process
from .programs import Program
from .values import Walk

_LOOKED_AT = "the job does more with its `Lowered` than to compile it in one way"
_TOO_LATE = (
    "tpucache: {name} was lowered without a trace, and now needs one, but what it depends on has "
    "changed since. Use the `Lowered` in the context in which it was made, or set TPUCACHE_AUDIT=1."
)


class Pending(NamedTuple):
    """Takes the place of JAX's `PjitParams`, on their way to being run."""

    run: Callable[[Callable[[Any], Any]], Any]


class Use:
    def __init__(self, process: Process, call: Call, invocation: Invocation) -> None:
        self._process, self._call, self._invocation = process, call, invocation

    def as_call(self) -> Any:
        """What `_infer_params` is to return as the parameters. None leaves the call to JAX."""
        call, invocation = self._call, self._invocation
        with call.lock:
            if (placements := invocation.placements()) not in call.settled:
                use = _name("call", placements)
                call.settled[placements] = call.recall(use, self._load)
                if not call.settled[placements]:
                    traced = call.trace(invocation) or jit.trace_as_ever(invocation)
                    return Pending(functools.partial(self._run_and_learn, use, traced))
        if loaded := call.settled[placements]:
            return Pending(lambda _: jit.run(loaded, call.out_tree, invocation.leaves))
        return invocation.traced

    def as_shapes(self, stock: Callable[[], Any]) -> Any:
        call = self._call
        with call.lock:
            if is_first := "shapes" not in call.settled:
                call.settled["shapes"] = call.recall("shapes", lambda shapes, _: [shapes])
            if call.settled["shapes"]:
                return call.out_tree.unflatten(call.settled["shapes"][0])
            if not is_first:
                return stock()
            call.trace(self._invocation)
            shapes = jax.tree.leaves(result := stock())
            call.learn("shapes", 0, lambda: Outcome(shapes, shapes))
            return result

    def as_lowered(self, jitted: Any, stock: Callable[[], Lowered]) -> Lowered:
        call, placements = self._call, self._invocation.placements()
        use = _name("lower", placements)
        with call.lock:
            if use not in call.settled:
                call.settled[use] = call.recall(use, lambda it, took: (it, self._load(it, took)))
            if recalled := call.settled[use]:
                return self._recalled(jitted, placements, use, *recalled)
            call.trace(self._invocation)
            lowered, seconds = self._timing_the_lowering(stock)
        return _watched(self._process, call, use, lowered, seconds)

    def _load(self, program: Program, seconds: float) -> jit.Loaded:
        loaded, key = self._call.executables, program.source.key
        loaded[key] = loaded.get(key) or programs.load(self._process.plugin, program, seconds)
        return jit.load(program.unloaded, loaded[key], [it.restored() for it in program.constants])

    def _run_and_learn(self, use: str, traced: Any, stock: Callable[[Any], Any]) -> Any:
        ran, seconds = self._timing_the_lowering(lambda: stock(traced))
        *_, executable, _, constants = ran
        with self._call.lock:
            self._call.learn(use, seconds, lambda: _outcome(self._process, executable, constants))
        return ran

    def _timing_the_lowering(self, work: Callable[[], Any]) -> tuple[Any, float]:
        stopwatch = self._process.plugin.cache.run.stopwatch
        before, result = stopwatch.seconds()["lowering"], work()
        return result, stopwatch.seconds()["lowering"] - before

    def _recalled(
        self, jitted: Any, placements: Any, use: str, program: Program, loaded: jit.Loaded
    ) -> Lowered:
        call, (args, kwargs) = self._call, self._invocation.without_arrays()
        args_info = jit.args_info(self._invocation, program.donated)

        @functools.cache
        def real() -> Lowered:
            invocation = Invocation(jitted._fun, jitted._jit_info, args, kwargs)
            with call.lock:
                call.forbid(use, _LOOKED_AT)
                if not call.is_as_recalled(invocation):
                    raise RuntimeError(_TOO_LATE.format(name=invocation.name))
            return jit.lower(jitted, args, kwargs, placements)

        def compile(options: Any) -> Compiled:
            if not _are_same(options, program.compiler_options):
                return real().compile(options)
            return Compiled(loaded.executable, loaded.constants, args_info, call.out_tree)

        return StandIn(args_info, call.out_tree, compile, real)


def _watched(process: Process, call: Call, use: str, lowered: Lowered, seconds: float) -> Lowered:
    """A later run cannot go back to trace, so this one notes whether the job needs that."""
    compiled_with: list[Any] = call.compiled_with.setdefault(use, [])

    @functools.cache
    def real() -> Lowered:
        with call.lock:
            call.forbid(use, _LOOKED_AT)
        return lowered

    def outcome(compiled: Any, options: Any) -> Outcome:
        essence, program = _outcome(process, compiled._executable, compiled._params.const_args)
        assert isinstance(program, Program)
        given = {"donated": lowered.donate_argnums, "compiler_options": options}
        return Outcome((essence, given["donated"]), program._replace(**given))

    def compile(options: Any) -> Compiled:
        if compiled_with and not _are_same(options, compiled_with[0]):
            return real().compile(options)
        compiled = lowered.compile(options)
        with call.lock:
            if not compiled_with:
                compiled_with.append(options and dict(options))
                call.learn(use, seconds, lambda: outcome(compiled, compiled_with[0]))
        return compiled

    return StandIn(lowered.args_info, lowered.out_tree, compile, real)


def _outcome(process: Process, executable: Any, constants: list[Any]) -> Outcome:
    program = programs.of_executable(process.sources, executable, constants)
    it = program.unloaded
    outputs = list(it.output_avals), list(it.output_shardings), it.committed
    inputs = sorted(it.kept_var_idx), Walk().brief_digest(program.constants)
    return Outcome((program.source.key, inputs, outputs), program)


def _are_same(options: Any, others: Any) -> bool:
    return repr(dict(options or {})) == repr(dict(others or {}))


def _name(kind: str, placements: tuple[Any, ...]) -> str:
    return f"{kind} {Walk().brief_digest(jit.describe(placements))}"
