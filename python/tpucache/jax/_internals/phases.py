"""The moments at which JAX begins and ends each stage of a program."""

from collections.abc import Callable
from typing import Any, Literal

import jax.monitoring

from .wrapping import wrap

Stage = Literal["tracing", "lowering", "fetching", "compiling"]

_EVENTS: dict[str, Stage] = {
    "/jax/core/compile/jaxpr_trace_duration": "tracing",
    "/jax/core/compile/jaxpr_to_mlir_module_duration": "lowering",
    # All from the program's key to its executable. The other phases are inside this one.
    "/jax/core/compile/backend_compile_duration": "fetching",
}


def follow(enter: Callable[[Stage], None], leave: Callable[[], None]) -> None:
    def on_start(event: str, value: float, **kwargs: str | int) -> None:
        if stage := _EVENTS.get(event):
            enter(stage)

    def on_end(event: str, duration_secs: float, **kwargs: str | int) -> None:
        if event in _EVENTS:
            leave()

    def compile_and_load(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        enter("compiling")
        try:
            return stock(*args, **kwargs)
        finally:
            leave()

    if hasattr(jax.monitoring, "register_scalar_listener"):
        jax.monitoring.register_scalar_listener(on_start)
        jax.monitoring.register_event_duration_secs_listener(on_end)
    wrap("compiler.backend_compile_and_load", compile_and_load)
