"""Stands in for a `jax.stages.Lowered` whose function may not have been traced."""

from collections.abc import Callable
from typing import Any

from jax.stages import Compiled, Lowered


class StandIn(Lowered):
    """It can be compiled. Anything else needs the real one, which `real` makes or gives."""

    def __init__(
        self,
        args_info: Any,
        out_tree: Any,
        compile: Callable[[Any], Compiled],
        real: Callable[[], Lowered],
    ) -> None:
        self.args_info, self.out_tree = args_info, out_tree
        self.__compile, self.__real = compile, real

    def compile(self, compiler_options: Any = None, **more: Any) -> Compiled:
        if any(value is not None for value in more.values()):
            return self.__real().compile(compiler_options, **more)
        return self.__compile(compiler_options)

    def __getattr__(self, name: str) -> Any:
        if name not in Lowered.__slots__:
            raise AttributeError(name)
        return getattr(self.__real(), name)
