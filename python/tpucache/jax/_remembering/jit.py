"""JAX's private machinery for jitted functions, as far as skipping a trace needs it."""

import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax

from .._internals.fit import find, src
from .comparable import ImpureProgram, Refusal
from .jax_parts import options

_SIGNATURES = {
    "pjit._infer_params": "fun ji args kwargs",
    "pjit._infer_input_type": "fun dbg_fn explicit_args",
    "pjit._run_python_pjit": "p args_flat fun args kwargs",
    "pjit.jit_lower": "jit_func args kwargs",
    "pjit.jit_trace": "jit_func args kwargs",
    "stages.Compiled": "executable const_args args_info out_tree no_kwargs in_types out_types",
    "stages.make_args_info": "in_tree in_avals donate_argnums",
}
_NAMES = (
    "config.pgle_profiling_runs",
    "config.trace_context",
    "core.trace_state_clean",
    "dispatch.check_arg",
    "pjit._infer_params_cached",
    "pjit.convert_to_metaty",
    "pjit.get_ctx_mesh",
    "pjit.jit_eval_shape",
)
# With these, JAX does more with a trace than to compile it.
_NEED_A_TRACE = (
    *("jax_debug_infs", "jax_debug_key_reuse", "jax_debug_nans", "jax_disable_jit"),
    *("jax_dump_ir_to", "jax_enable_pgle", "jax_compilation_cache_expect_pgle"),
    *("jax_compilation_cache_check_contents", "jax_no_execution"),
)
# These settings change no program, and often differ between two runs.
_INERT = (
    *("jax_compilation_cache_dir", "jax_compilation_cache_max_size", "jax_persistent_cache_min"),
    *("jax_debug_log", "jax_explain", "jax_log", "jax_raise_persistent", "jax_traceback_filtering"),
)

_infer = src.pjit._infer_params


def misfit() -> str | None:
    if missing := next((name for name in (*_SIGNATURES, *_NAMES) if find(name) is None), None):
        return f"it has no jax._src.{missing}"
    for name, known in _SIGNATURES.items():
        if list(found := inspect.signature(find(name)).parameters) != known.split():
            return f"jax._src.{name} takes ({', '.join(found)})"
    usual = src.config.trace_context()
    with _in_era(1):
        return "its traces cannot be kept apart" if src.config.trace_context() == usual else None


def is_outside_any_trace() -> bool:
    return bool(src.core.trace_state_clean())


def settings() -> dict[str, Any]:
    values = jax.config.values
    if needs := next((name for name in _NEED_A_TRACE if values.get(name)), None):
        raise Refusal(f"`{needs}` is set")
    return {name: values[name] for name in sorted(values) if not name.startswith(_INERT)}


def _in_era(era: int) -> Any:
    """Sets a trace apart in JAX's caches, by a setting that does nothing without PGLE."""
    return src.config.pgle_profiling_runs(-era)


class Invocation:
    """A jitted function with its arguments."""

    def __init__(
        self, fun: Callable[..., Any], info: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.fun, self.info, self.args, self.kwargs = fun, info, args, kwargs
        self._mesh = src.pjit.get_ctx_mesh(info.use_resource_env)
        signature, self.leaves = src.lib.jax_jit.parse_arguments(
            *(args, tuple(kwargs.values()), tuple(kwargs)),
            *(info.static_argnums, info.static_argnames, src.tree_util.tracing_registry),
        )
        self.avals = src.pjit._infer_input_type(fun, None, self.leaves)
        # JAX's own cache has its trace, and beside it what is known of this call. Both go together.
        entry = functools.partial(src.pjit._infer_params_cached, fun, info)
        self._theirs = entry(signature, self.avals, self._mesh)
        self._ours = entry((signature, __name__), self.avals, self._mesh)

    @property
    def name(self) -> str:
        return str(src.util.fun_name(self.fun))

    @property
    def traced(self) -> Any:
        """JAX's `PjitParams`, once the function has been traced."""
        return self._theirs.pjit_params

    @property
    def call(self) -> Any:
        return self._ours.pjit_params

    @call.setter
    def call(self, call: Any) -> None:
        self._ours.pjit_params = call

    def trace(self, era: int) -> Any:
        with _in_era(era):
            traced, _ = _infer(self.fun, self.info, self.args, self.kwargs)
        if not why_not_plain(traced):
            self._theirs.pjit_params = traced
        return traced

    def identity(self) -> Iterator[tuple[str, Any]]:
        """All that JAX itself tells two traces apart by, with the names that users know."""
        yield self.name, self.fun
        yield "jit", options(self.info)
        yield "jax.config", settings()
        # A bare object there stands for a setting that has no value.
        context = [it for it in src.config.trace_context() if type(it) is not object]
        yield "JAX's context", (context, self._mesh)
        yield "the arguments' types", self.avals
        yield "the arguments' names", (len(self.args), tuple(sorted(self.kwargs)))
        names = list(self.info.fun_signature.parameters) if self.info.fun_signature else []
        given: list[tuple[Any, Any]] = [*enumerate(self.args), *sorted(self.kwargs.items())]
        for place, value in given:
            name = place if isinstance(place, str) else [*names, "args"][min(place, len(names))]
            yield name, value if self._is_static(place) else _structure(value)

    def placements(self) -> tuple[Any, ...]:
        """Where each argument lies, which only lowering looks at."""
        return tuple(map(src.pjit.convert_to_metaty, self.leaves))

    def in_tree(self) -> Any:
        args = tuple(it for place, it in enumerate(self.args) if not self._is_static(place))
        kwargs = {name: it for name, it in self.kwargs.items() if not self._is_static(name)}
        return _structure((args, kwargs))

    def without_arrays(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments with a type for each array, so that they keep none alive."""
        args, kwargs = self.in_tree().unflatten(self.avals)
        rest, places = iter(args), enumerate(self.args)
        args = tuple(it if self._is_static(place) else next(rest) for place, it in places)
        return args, self.kwargs | kwargs

    def _is_static(self, place: int | str) -> bool:
        if isinstance(place, str):
            return place in self.info.static_argnames
        return bool({place, place - len(self.args)} & set(self.info.static_argnums))


def _structure(value: Any) -> Any:
    return src.tree_util.tracing_registry.flatten(value)[1]


def why_not_plain(traced: Any) -> str | None:
    jaxpr = traced.params["jaxpr"]
    avals = (*jaxpr.in_avals, *jaxpr.out_avals)
    if traced.consts or any(type(aval) is not src.core.ShapedArray for aval in avals):
        return "it takes, returns or closes over more than arrays"
    return None


def describe(placements: tuple[Any, ...]) -> list[Any]:
    return [(it.sharding, it.format, it.committed, it.is_np_array) for it in placements]


def unloaded(executable: Any) -> Any:
    """What JAX keeps beside XLA's executable: the types, shardings and layouts of its arguments."""
    if (found := getattr(executable, "_unloaded_executable", None)) is None:
        raise Refusal("JAX did not run it as one program")
    if found.host_callbacks:
        raise ImpureProgram("it has a host callback")
    if found.ordered_effects or found.unordered_effects or found.mut or found.keepalive:
        raise ImpureProgram("its program has an effect")
    return dataclasses.replace(found, xla_executable=None)


class Loaded(NamedTuple):
    # JAX's `MeshExecutable`, and the arguments that come before the caller's.
    executable: Any
    constants: list[Any]


def load(unloaded: Any, xla_executable: Any, constants: list[Any]) -> Loaded:
    executable = dataclasses.replace(unloaded, xla_executable=xla_executable).load()
    return Loaded(executable, executable.shard_const_args(constants) if constants else [])


def run(loaded: Loaded, out_tree: Any, leaves: list[Any]) -> tuple[Any, ...]:
    """As `_run_python_pjit`. From what it returns, JAX sets up its fast path for later calls."""
    for leaf in leaves:
        src.dispatch.check_arg(leaf)
    executable, constants = loaded
    flat = executable.unsafe_call(*constants, *leaves)
    jaxpr = types.SimpleNamespace(effects=(), consts=())
    return out_tree.unflatten(flat), flat, out_tree, leaves, jaxpr, executable, None, constants


def args_info(invocation: Invocation, donated: tuple[int, ...]) -> Any:
    return src.stages.make_args_info(invocation.in_tree(), list(invocation.avals), donated)


def trace_as_ever(invocation: Invocation) -> Any:
    return _infer(invocation.fun, invocation.info, invocation.args, invocation.kwargs)[0]


def lower(jitted: Any, args: Any, kwargs: Any, placements: tuple[Any, ...]) -> jax.stages.Lowered:
    traced = jitted.trace(*args, **kwargs)
    traced._meta_tys_flat = list(placements)
    lowered: jax.stages.Lowered = traced.lower()
    return lowered
