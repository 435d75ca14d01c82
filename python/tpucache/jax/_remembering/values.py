"""Digests objects by value, so that equal ones in two processes have the same digest."""

import functools
import hashlib
import itertools
import sys
import threading
import types
import weakref
from collections.abc import Iterable
from typing import Any

from .comparable import Parts, Refusal, Uncomparable
from .origins import Origin, attribute, is_fixed, module_of, origin, users_modules
from .parts import cached_items, parts, parts_of_class

_MOST_OBJECTS = 500_000
_MOST_DETAILS, _DEEPEST_DETAIL = 8192, 6
_SCALARS = {bool, bytes, complex, float, int, str, type(None), type(...), type(NotImplemented)}
_CONTAINERS = {dict, list, tuple, set, frozenset}
_LRU_CACHE = type(functools.cache(int))
# A library keeps these for its own use. In a user's code they could stand for anything.
_PLUMBING = {
    *(object, type(threading.Lock()), type(threading.RLock())),
    *(weakref.WeakKeyDictionary, weakref.WeakSet, weakref.WeakValueDictionary),
}

# An object's digest, and how many other objects with that digest were met before it.
Handle = tuple[str, int]


def hashed(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


class Walk:
    """One look at the process's objects. It keeps them alive, and must not outlast a change."""

    def __init__(self, ignored: Iterable[str] = (), *, in_detail: bool = False) -> None:
        # The digest of what each class holds. Elsewhere a class is known by its name.
        self.classes: dict[str, str] = {}
        # A digest for each item in an `lru_cache`, which may fill up without changing anything.
        self.cached: set[str] = set()
        # The functions and instances, for a stored tree to refer to.
        self.live: dict[Handle, Any] = {}
        # A digest for each path such as `config.run_id`, to say what has changed.
        self.details: dict[str, str] = {}
        self._in_detail = in_detail
        self._ignored = [f".{name}" for name in ignored]
        self._path: list[str] = []
        self._done: dict[int, tuple[Any, str]] = {}
        # What is done but leads into a cycle, whose digest depends on where that was entered.
        self._cyclic: dict[int, tuple[Any, str]] = {}
        self._open: dict[int, int] = {}
        self._cycles = self._objects = 0
        self._handles: dict[int, Handle] = {}
        self._namesakes: dict[str, itertools.count[int]] = {}
        self._classes_due: list[type] = []

    def digest(self, value: Any, name: str = "", owner: Origin = Origin.USER) -> str:
        """Raises `Refusal` if any part of the value cannot be compared."""
        found = self._root([(name, value)], owner)
        while self._classes_due:
            kind = self._classes_due.pop()
            self._path = [kind.__qualname__]
            self.classes[_name(kind)] = self._root(parts_of_class(kind), origin(kind.__module__))
        return found

    def brief_digest(self, value: Any, name: str = "") -> str:
        """The same, but with classes known by name alone."""
        return self._root([(name, value)], Origin.USER)

    def handle(self, value: Any) -> Handle | None:
        return self._handles.get(id(value))

    def is_ignored(self, path: str) -> bool:
        return any(f".{path}".endswith(name) for name in self._ignored)

    def _root(self, named: Parts, owner: Origin) -> str:
        try:
            return self._joined(named, owner)
        except Refusal:
            raise
        except Exception as error:
            what = error if isinstance(error, Uncomparable) else f"odd ({type(error).__name__})"
            name = f"`{'.'.join(self._path[-4:])}`" if self._path else "a part of the function"
            raise Refusal(f"{name} is {what}, which cannot be compared") from None
        finally:
            self._path, self._cyclic, self._open = [], {}, {}

    def _joined(self, named: Parts, owner: Origin) -> str:
        if isinstance(named, str):
            return named if len(named) <= 32 else hashed(named)
        digests, path = [], self._path
        for name, part in named:
            if not name:
                digests.append(self._of(part, owner))
                continue
            path.append(name)
            if not (self._ignored and self.is_ignored(".".join(path))):
                digests.append((name, digest := self._of(part, owner)))
                if self._in_detail and len(path) <= _DEEPEST_DETAIL:
                    self._note(".".join(path), digest)
            path.pop()
        return hashed(repr(digests))

    def _note(self, path: str, digest: str) -> None:
        if path in self.details or len(self.details) < _MOST_DETAILS or len(self._path) < 3:
            self.details[path] = hashed(self.details.get(path, "") + digest)[:8]

    def _of(self, value: Any, owner: Origin) -> Any:
        if (kind := type(value)) in _SCALARS:
            return text if len(text := repr(value)) <= 32 else hashed(text)
        if done := self._done.get(identity := id(value)):
            return done[1]
        if done := self._cyclic.get(identity):
            self._cycles += 1
            return done[1]
        if identity in self._open:
            self._cycles += 1
            return f"<{len(self._open) - self._open[identity]} up>"
        self._objects += 1
        if self._objects > _MOST_OBJECTS:
            raise Uncomparable(f"among over {_MOST_OBJECTS:,} objects")
        self._open[identity], cycles = len(self._open), self._cycles
        digest = self._anew(value, kind, owner)
        del self._open[identity]
        (self._done if cycles == self._cycles else self._cyclic)[identity] = value, digest
        if kind not in _CONTAINERS and identity not in self._handles:
            handle = digest, next(self._namesakes.setdefault(digest, itertools.count()))
            self._handles[identity], self.live[handle] = handle, value
        return digest

    def _anew(self, value: Any, kind: type, owner: Origin) -> str:
        if kind is tuple or kind is list:
            return hashed(repr([kind is list, *[self._of(item, owner) for item in value]]))
        if kind is set or kind is frozenset:
            return hashed(repr([kind.__name__, sorted(self._of(it, owner) for it in list(value))]))
        if issubclass(kind, type):
            return self._class(value)
        if value is sys.modules or (kind in _PLUMBING and owner is not Origin.USER):
            return f"<{kind.__name__}>"
        if kind is object:
            if name := _name_of_marker(value):
                return name
            raise Uncomparable("a bare object")
        if kind is types.FunctionType:
            owner = origin(module_of(value.__globals__))
            if owner is Origin.FIXED and attribute(value.__module__, value.__qualname__) is value:
                return _name(value)
        elif kind is _LRU_CACHE and not is_fixed(value.__module__):
            self._note_cached(value)
        elif not is_fixed(kind.__module__):
            owner = origin(kind.__module__)
        taken = parts(value)
        if owner is Origin.USER and isinstance(taken, list) and len(taken) == 1:
            taken.append(("", _name_of_marker(value)))
        return self._joined(taken, owner)

    def _class(self, kind: type) -> str:
        name = _name(kind)
        if is_fixed(kind.__module__) and not _is_made_by_a_library(kind):
            return name
        if attribute(kind.__module__, kind.__qualname__) is not kind:
            return self._joined(parts_of_class(kind), origin(kind.__module__))
        self._classes_due.append(kind)
        return name

    def _note_cached(self, function: Any) -> None:
        name, owner = _name(function), origin(function.__module__)
        # What the cache holds must leave no mark on the rest of the walk.
        apart = Walk(it[1:] for it in self._ignored)
        apart._done[id(function)] = function, name
        for item in cached_items(function):
            try:
                self.cached.add(hashed(name + apart._root([(function.__name__, item)], owner)))
            except Refusal:
                if owner is Origin.USER:
                    raise


def _name(value: Any) -> str:
    return f"{value.__module__}.{value.__qualname__}"


def _is_made_by_a_library(kind: type) -> bool:
    """Such a class, as `make_dataclass` gives, names the library's module as its own."""
    return kind.__module__ in ("abc", "types") and attribute(kind.__module__, kind.__name__) is None


def _name_of_marker(marker: object) -> str:
    """An object without state is told from its like by the user's globals that hold it."""
    spaces = [getattr(module, "__dict__", {}) for _, module in users_modules()]
    return " ".join(sorted({name for it in spaces for name in list(it) if it.get(name) is marker}))
