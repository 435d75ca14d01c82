"""Takes the calls of the functions that the user has vouched for out of JAX's way to a trace."""

import functools
import inspect
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from .. import _plugin, _settings
from .._internals import start_up
from .._internals.fit import src
from .._internals.wrapping import wrap
from .._log import warn_once
from . import jit, settings, watch
from .call import Call
from .jax_parts import JITTED
from .jit import Invocation
from .origins import is_fixed
from .process import Process
from .settings import Vouch
from .uses import Pending, Use

Stock = Callable[..., Any]


class _Vouched(NamedTuple):
    vouch: Vouch
    # Equinox has one jitted function for all of the same name. This static argument tells which.
    static_fun: object


class _Shapes(NamedTuple):
    """All that `jax.eval_shape` takes from a `Traced`."""

    out_info: Any


_lock = threading.RLock()
_vouched: dict[object, list[_Vouched]] = {}  # By JAX's `PjitInfo`, which is compared by identity.
_process: Process | None = None


def vouch(jitted: Any, word: Vouch) -> None:
    # Flax and Equinox each wrap one of JAX's.
    wrapped = (getattr(jitted, name, None) for name in ("jitted_fn", "_cached"))
    if (inner := next((it for it in (jitted, *wrapped) if type(it) is JITTED), None)) is None:
        given = type(jitted).__name__
        raise TypeError(
            f"remember takes what jax.jit, nnx.jit or filter_jit returns, not a {given}"
        )
    static_fun = getattr(jitted, "_static_fun", None) if inner is not jitted else None
    if install():
        with _lock:
            if (info := inner._jit_info) not in _vouched:
                weakref.finalize(inner, _vouched.pop, info, None)
            others = [it for it in _vouched.get(info, []) if it.static_fun is not static_fun]
            _vouched[info] = [*others, _Vouched(word, static_fun)]


@functools.cache
def install() -> bool:
    if problem := jit.misfit():
        warn_once("skip", f"no trace is skipped on JAX {jax.__version__}: {problem}")
        return False
    wrap("pjit._infer_params", _infer_params)
    wrap("pjit._run_python_pjit", _run)
    # JAX copies these into the class again whenever it jits a function.
    for name, around in {"lower": _lower, "eval_shape": _eval_shape, "trace": _trace}.items():
        wrap(f"pjit.jit_{name}", around)
        setattr(JITTED, name, getattr(src.pjit, f"jit_{name}"))
    return True


def _infer_params(stock: Stock, fun: Any, info: Any, args: Any, kwargs: Any) -> Any:
    if _is_called_by("cache_miss") and (found := _use(fun, info, args, kwargs)):
        use, invocation = found
        if parameters := use.as_call():
            return parameters, invocation.leaves
    return stock(fun, info, args, kwargs)


def _run(stock: Stock, parameters: Any, leaves: list[Any], *rest: Any) -> Any:
    if isinstance(parameters, Pending):
        return parameters.run(lambda traced: stock(traced, traced.consts + leaves, *rest))
    return stock(parameters, leaves, *rest)


def _lower(stock: Stock, jitted: Any, /, *args: Any, **kwargs: Any) -> Any:
    as_ever = functools.partial(stock, jitted, *args, **kwargs)
    found = _use(jitted._fun, jitted._jit_info, args, kwargs)
    return found[0].as_lowered(jitted, as_ever) if found else as_ever()


def _eval_shape(stock: Stock, jitted: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _shapes(functools.partial(stock, jitted, *args, **kwargs), jitted, args, kwargs)


def _trace(stock: Stock, jitted: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not _is_called_by("eval_shape"):
        return stock(jitted, *args, **kwargs)
    return _Shapes(_shapes(lambda: stock(jitted, *args, **kwargs).out_info, jitted, args, kwargs))


def _shapes(as_ever: Callable[[], Any], jitted: Any, args: Any, kwargs: Any) -> Any:
    # A key names the devices, and asking for those would start a back end too early.
    found = start_up.has_a_back_end() and _use(jitted._fun, jitted._jit_info, args, kwargs)
    return found[0].as_shapes(as_ever) if found else as_ever()


def _is_called_by(function: str) -> bool:
    """Whether that function of JAX's has called the hook that asks."""
    frame = sys._getframe(3)
    return frame.f_code.co_name == function and frame.f_globals["__name__"].startswith("jax._src.")


def _use(fun: Any, info: Any, args: Any, kwargs: Any) -> tuple[Use, Invocation] | None:
    if not jit.is_outside_any_trace() or watch.is_watching():
        return None
    if not ((word := _vouch_for(fun, info, args)) and (process := _this_process())):
        return None
    try:
        invocation = Invocation(fun, info, args, kwargs)
    except Exception:  # JAX will say what is wrong with the arguments.
        return None
    if any(isinstance(leaf, jax.core.Tracer) for leaf in invocation.leaves):
        return None
    invocation.call = invocation.call or Call(process, word, invocation)
    return Use(process, invocation.call, invocation), invocation


def _vouch_for(fun: Any, info: Any, args: Any) -> Vouch | None:
    for word, static_fun in _vouched.get(info, ()):
        if static_fun is None or static_fun in args[-1][:1]:
            return word
    return None if _is_an_operation(fun) else settings.vouch_for_all()


def _is_an_operation(fun: Any) -> bool:
    """JAX jits each of its operations, and tracing one takes less time than looking it up."""
    if isinstance(fun, functools.partial):
        return _is_an_operation(fun.func) and not any(map(callable, fun.args))
    return inspect.isfunction(fun) and is_fixed(fun.__module__)


def _this_process() -> Process | None:
    global _process
    plugin = _plugin.installed()
    if not plugin or plugin.is_limited or _settings.disabled() or _settings.why_caching_is_off():
        return None
    with _lock:
        _process = _process or Process(plugin)
        return _process
