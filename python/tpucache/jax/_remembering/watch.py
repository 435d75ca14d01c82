"""Sees what a trace does: which code runs, and which variables and files it reads."""

import builtins
import contextlib
import functools
import io
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType, ModuleType
from typing import Any

from .origins import attribute, is_fixed, module_of

_COMPILER = "jax._src.compiler"
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT


@dataclass
class Seen:
    # Keyed by `id`, since equal code may be in two modules. It comes with the name of its module,
    # and with the modules that its closure holds.
    code: dict[int, tuple[CodeType, str, list[ModuleType]]] = field(default_factory=dict)
    variables: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    # The modules that it has imported, and their files.
    imported: dict[str, str] = field(default_factory=dict)
    # What skipping it would lose, or why it could not be watched.
    problem: str = ""
    # The frame of an import, or of a call of listeners. What that runs is not the trace's doing.
    aside: FrameType | None = None


_lock = threading.RLock()
_watches: dict[int, Seen] = {}  # By thread.
_taps = contextlib.ExitStack()


@contextlib.contextmanager
def watch() -> Iterator[Seen]:
    """Watches this thread. Nothing of it is left once no thread is watched."""
    seen, generators = Seen(), _states_of_generators()
    with _lock:
        if not _watches:
            _tap_reads()
        _watches[threading.get_ident()] = seen
    try:
        with _following_calls(seen):
            yield seen
    finally:
        with _lock:
            del _watches[threading.get_ident()]
            if not _watches:
                _taps.close()
        seen.aside = None
        for name, state in _states_of_generators().items():
            if generators.get(name) != state:
                seen.problem = f"it draws from `{name}`"


def is_watching() -> bool:
    return threading.get_ident() in _watches


def _states_of_generators() -> dict[str, object]:
    numpy = attribute("numpy.random", "get_state")
    state = numpy(legacy=False) if numpy else {"state": {}}
    key = state["state"].pop("key", None)
    return {"random": random.getstate(), "np.random": (repr(state), key is not None and bytes(key))}


def _starts(frame: FrameType, seen: Seen) -> bool:
    """Notes a frame's code. Returns whether there is no more to learn from that code."""
    code, module = frame.f_code, module_of(frame.f_globals)
    if is_import := code.co_name == "<module>" and module and frame.f_locals is frame.f_globals:
        seen.imported[str(module)] = code.co_filename
    if seen.aside and _is_aside(frame, seen):
        return False
    if (
        is_import
        or module == "jax._src.monitoring"
        or (module, code.co_name) == ("logging", "handle")
    ):
        seen.aside = frame
        return False
    if module:
        free = [frame.f_locals.get(it) for it in code.co_freevars] if not is_fixed(module) else []
        found = code, module, [it for it in free if type(it) is ModuleType]
        # The code will not be reported again, though another thread's trace may run it too.
        for each in list(_watches.values()):
            each.code[id(code)] = found
    return True


def _is_aside(frame: FrameType, seen: Seen) -> bool:
    if not any(it is seen.aside for it in _stack(frame)):
        seen.aside = None
    return seen.aside is not None


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


if sys.version_info >= (3, 12):
    _EVENTS = sys.monitoring
    # Debuggers, profilers and their like have the others.
    _TOOL = 4

    def _on_start(code: CodeType, offset: int) -> object:
        seen = _watches.get(threading.get_ident())
        return _EVENTS.DISABLE if seen and _starts(sys._getframe(1), seen) else None

    @contextlib.contextmanager
    def _following_calls(seen: Seen) -> Iterator[None]:
        with _lock:
            if _EVENTS.get_tool(_TOOL) is None:
                _EVENTS.use_tool_id(_TOOL, __name__)
                _EVENTS.register_callback(_TOOL, _EVENTS.events.PY_START, _on_start)
            if _EVENTS.get_tool(_TOOL) == __name__:
                _EVENTS.restart_events()
                _EVENTS.set_events(_TOOL, _EVENTS.events.PY_START)
                _taps.callback(_EVENTS.set_events, _TOOL, 0)
            else:
                seen.problem = "another tool is monitoring Python"
        yield

else:

    @contextlib.contextmanager
    def _following_calls(seen: Seen) -> Iterator[None]:
        def on_call(frame: FrameType, event: str, argument: object) -> None:
            if id(frame.f_code) not in known:
                _starts(frame, seen)

        known = seen.code
        if debugger := sys.gettrace():
            seen.problem = "another tool is monitoring Python"
        else:
            sys.settrace(on_call)
        try:
            yield
        finally:
            if not debugger and sys.gettrace() is on_call:
                sys.settrace(None)


def _tap_reads() -> None:
    """An audit hook would see more, but can never be removed, and slows every later step."""
    _tap(os._Environ, "__getitem__", _reads_variable)
    _tap(os._Environ, "__setitem__", _sets_variable)
    _tap(os._Environ, "__delitem__", _sets_variable)
    _tap(os, "open", _opens_descriptor)
    for module in filter(None, (builtins, io, sys.modules.get("numpy.lib._datasource"))):
        _tap(module, "open", _opens)


def _tap(owner: object, name: str, listener: Callable[..., None]) -> None:
    stock = getattr(owner, name)

    @functools.wraps(stock)
    def tapped(*args: Any, **kwargs: Any) -> Any:
        if seen := _watches.get(threading.get_ident()):
            with contextlib.suppress(TypeError):  # The call itself will say what is wrong.
                listener(seen, *args, **kwargs)
        return stock(*args, **kwargs)

    setattr(owner, name, tapped)
    _taps.callback(setattr, owner, name, stock)


def _reads_variable(seen: Seen, environment: object, name: str) -> None:
    seen.variables.add(os.fsdecode(name))


def _sets_variable(seen: Seen, environment: object, name: str, value: object = None) -> None:
    if not _is_aside(sys._getframe(), seen):
        seen.problem = f"it sets the variable `{os.fsdecode(name)}`"


def _opens_descriptor(seen: Seen, path: Any, flags: int, *_: object, **__: object) -> None:
    _opens(seen, path, "w" if flags & _WRITE_FLAGS else "r")


def _opens(seen: Seen, file: Any, mode: str = "r", *_: object, **__: object) -> None:
    frame, path = sys._getframe(), os.fsdecode(file)
    if any(it.f_globals.get("__name__") == _COMPILER for it in _stack(frame)):
        return  # The trace computes a constant, whose program is looked up or stored.
    if not set(mode) & set("wax+"):
        seen.files.add(path)
    elif not _is_aside(frame, seen):
        seen.problem = f"it writes to `{path}`"
