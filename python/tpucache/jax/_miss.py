"""What the plugin knows of one miss, which it tells the node and the node explains."""

import contextlib
import functools
import time
from collections.abc import Iterator
from typing import NamedTuple

from .._native import PluginLine
from . import _key_parts, _settings
from ._arguments import argument_types
from ._internals import Program
from ._keys import Keys
from ._log import printable, warn_once
from ._store import Store, short_key
from ._trivial import is_jax_operation

OUT_OF_REACH = "the cache is out of reach"

_LONGEST_THRESHOLD = 1e8
_PROBLEM_CHARACTERS = 300


class Report(NamedTuple):
    """A `MissReport` of cache.proto."""

    key: str
    parts: dict[str, str]
    age: float
    cause: str
    compile_seconds: float | None
    threshold_seconds: float
    packed: bool
    not_stored: str
    sketch: bytes


class Miss:
    def __init__(self, program: Program, keys: Keys, store: Store) -> None:
        self._program = program
        self._keys = keys
        self._store = store
        self._at = time.monotonic()
        self._announced = False
        # What the node cannot see: why this process compiles, and why it then stores nothing.
        self.cause = ""
        self.not_stored = ""
        # A compile that is quicker than this gets no entry, but may be packed.
        self.threshold = _settings.min_compile_seconds()
        self.packed = False

    @functools.cached_property
    def parts(self) -> dict[str, str]:
        """The parts of the key, as notes."""
        return _key_parts.as_notes(self._whole_parts)

    @functools.cached_property
    def sketch(self) -> bytes:
        """What `tpucache why` compares. It is empty for one operation of JAX's own."""
        with self._unexplained_on_error():
            if self._whole_parts and not is_jax_operation(self._program):
                parts = {**self._whole_parts, "hash_seed": str(hash("tpucache") % 2**16)}
                types = argument_types(self._program.module)
                return PluginLine.sketch(parts, types, self._program.text())
        return b""

    @functools.cached_property
    def _whole_parts(self) -> dict[str, str]:
        """Finding them serializes the program again, so it is done lazily."""
        with self._unexplained_on_error():
            return _key_parts.describe(self._keys.inputs, self._keys.flags, self._program.devices)
        return {}

    @contextlib.contextmanager
    def _unexplained_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # This reads more of JAX than `misfit` checks.
            warn_once("parts", f"misses of {self._program.name} cannot be explained: {error!r}")

    def announce(self) -> None:
        """Reports the miss before a long compile, so that `tpucache why` can answer meanwhile."""
        self._announced = True
        self._store.line.report_miss(self._report(None, in_full=True))

    def conclude(self, seconds: float | None, *, explain: bool) -> str:
        """Reports the miss and returns its cause. `explain` waits briefly for the node's own."""
        store, fallback = self._store, self.cause or "not in the cache"
        if not (explain or store.has_a_node):
            return fallback
        worth_parts = explain or self._announced or (seconds or 0) >= self.threshold
        report, explanation, is_settled = self._report(seconds, in_full=worth_parts), "", False
        if explain and store.bundle:
            explanation, is_settled = store.bundle.explain(report, store.job)
            explanation = f"against the bundle: {explanation}"
        if explain and not is_settled and store.has_a_node and store.answers:
            explanation = store.line.explain_miss(report) or explanation
        else:
            store.line.report_miss(report)
        return explanation or fallback

    def _report(self, seconds: float | None, *, in_full: bool) -> Report:
        return Report(
            key=short_key(self._keys.own),
            parts=self.parts if in_full else {},
            sketch=self.sketch if in_full else b"",
            age=time.monotonic() - self._at,
            cause=self.cause,
            compile_seconds=seconds,
            threshold_seconds=min(max(self.threshold, 0), _LONGEST_THRESHOLD),
            packed=self.packed,
            not_stored=self.not_stored
            and f"not stored: {printable(self.not_stored[:_PROBLEM_CHARACTERS])}",
        )
