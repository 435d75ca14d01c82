"""Whose a module is, which decides how closely its code and data are guarded."""

import enum
import functools
import sys
import sysconfig
from collections.abc import Mapping
from typing import Any

# Their versions are in every key, or else they leave no mark on a program.
_FIXED = {"_tpucache_hook", "absl", "jax", "jaxlib", "ml_dtypes", "numpy", "opt_einsum", "tpucache"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Origin(enum.Enum):
    # Python, JAX and what JAX is built on. Their functions and classes are known by name.
    FIXED = enum.auto()
    # Any other package that pip has installed.
    INSTALLED = enum.auto()
    USER = enum.auto()


def origin(module: object) -> Origin:
    """`module` is a name, as `__module__` has it."""
    return _origin(module.partition(".")[0]) if isinstance(module, str) else Origin.USER


def is_fixed(module: object) -> bool:
    return origin(module) is Origin.FIXED


def users_modules() -> list[tuple[str, object]]:
    return [(name, sys.modules.get(name)) for name in _users_modules(len(sys.modules))]


def module_of(namespace: Mapping[str, Any]) -> str | None:
    """The module that has these globals. Code that was unpickled or run by `exec` may have none."""
    name = namespace.get("__name__")
    module = sys.modules.get(name) if isinstance(name, str) else None
    return name if getattr(module, "__dict__", None) is namespace else None


def attribute(module: object, dotted: str, default: object = None) -> Any:
    """What an imported module holds under a name such as `Dense.__call__`. It runs no code."""
    value = sys.modules.get(module) if isinstance(module, str) else None
    for name in dotted.split("."):
        value = getattr(value, "__dict__", {}).get(name, default)
    return value


@functools.lru_cache(maxsize=1)
def _users_modules(_imported: int) -> list[str]:
    return [name for name in list(sys.modules) if origin(name) is Origin.USER]


@functools.lru_cache(maxsize=4096)
def _origin(package: str) -> Origin:
    path = attribute(package, "__file__") or next(iter(attribute(package, "__path__") or [""]), "")
    if package in _FIXED:
        return Origin.FIXED
    if package != "__main__" and ("/site-packages/" in path or "/dist-packages/" in path):
        return Origin.INSTALLED
    is_standard = package in sys.stdlib_module_names and (
        not path or path.startswith(_STANDARD_LIBRARY)
    )
    return Origin.FIXED if is_standard else Origin.USER
