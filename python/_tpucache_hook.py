"""Turns tpucache on when JAX is imported. tpucache_hook.pth loads this as Python starts.

Every Python process on the host pays for it, so it imports nothing until JAX is asked for.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# The arguments of `install`, in a worker whose parent has called that.
_inherited: "tuple[str | None, str | None]" = (None, None)


class Inheritance:
    """Turns the plugin on in the process that unpickles it, now or when that imports JAX."""

    def __init__(self, addr: "str | None", token: "str | None") -> None:
        self._arguments = addr, token

    def __reduce__(self) -> "tuple[object, ...]":
        return _inherit, self._arguments


def _inherit(addr: "str | None", token: "str | None") -> Inheritance:
    global _inherited
    _inherited = addr, token
    if "jax" in sys.modules:
        _install()
    return Inheritance(addr, token)


class _JaxFinder:
    """Lets the other finders find JAX, and adds a step before its import and one after."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != "jax":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_install(module: "ModuleType") -> None:
                if module.__name__ != "jax":  # An archive has one loader for all its modules.
                    return execute(module)
                _expect()
                execute(module)
                _install()

            spec.loader.exec_module = execute_and_install  # type: ignore[method-assign]
        return spec


def _expect() -> None:
    import contextlib

    with contextlib.suppress(Exception):  # `_install` meets the same error, and tells of it.
        from tpucache._job import expect

        expect(*_inherited)


def _install() -> None:
    try:
        # Not from the package itself, which is half imported if it is what asked for JAX.
        from tpucache.jax._plugin import install_here

        install_here(*_inherited)
    except Exception as error:
        import contextlib
        import logging

        logging.getLogger("tpucache").warning("tpucache: JAX runs without the cache: %s", error)
        with contextlib.suppress(Exception):  # The address or the package may be what is wrong.
            from tpucache import Client

            Client(*_inherited).impatient().report(f"the plugin did not load: {error}")


sys.meta_path.insert(0, _JaxFinder())
