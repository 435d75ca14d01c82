"""One function with arguments of one type: whether its trace is skipped, and what a trace teaches.

The first trace leaves a record of what it read. Another process reads the same before and after its
own trace. If nothing has changed and it gets the same program, the record is complete, and later
processes that read the same need not trace.
"""

import contextlib
import gc
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax

from .. import _settings
from .._log import warn
from .._settings import Mode
from .._stopwatch import Phase
from . import changes, guards, jit, watch
from .comparable import ImpureProgram, Refusal
from .guards import Probe, Reading
from .jit import Invocation
from .origins import is_fixed
from .pickles import dumps, dumps_faithfully, loads
from .process import Fate, Process
from .records import Record, Result
from .settings import Vouch
from .values import Walk, hashed

_T = TypeVar("_T")

# A function that is called in more ways than this would fill the catalog.
_MOST_CALLS = 128
_TRACED_BEFORE = "JAX had traced it for another purpose"
_UNSTEADY = "two traces gave different programs, though nothing that is guarded had changed"


class Outcome(NamedTuple):
    """What a trace has given in one use."""

    # Two traces agree if this is equal, by value, and so is the tree of their outputs.
    essence: object
    # What a skip needs.
    payload: object


class Call:
    """It holds neither the function nor its arguments, since JAX's cache holds it."""

    def __init__(self, process: Process, vouch: Vouch, invocation: Invocation) -> None:
        self.lock = threading.RLock()
        # The tree of the outputs, from the record or from the trace.
        self.out_tree: Any = None
        # What each use has come to in this process. None is for a use that is left to JAX.
        self.settled: dict[object, Any] = {}
        # XLA's executables by their keys, since two uses may share one.
        self.executables: dict[str, Any] = {}
        # The options that each use through `lower` has been compiled with, if it has been.
        self.compiled_with: dict[str, list[Any]] = {}
        self._process, self._vouch, self._name = process, vouch, invocation.name
        self._records = process.records(vouch.version)
        self._key = ""
        self._uid: int | None = None
        self._identity: dict[str, str] = {}
        # The record, if it is of this very call, and its guards as they were before any trace.
        self._record: Record | None = None
        self._before: Reading | None = None
        self._why_new = "it is new to this code version"
        self._why_not_recalled = ""
        self._problem = ""
        self._is_traced = self._is_recalled = False
        self._tree_digest = ""
        self._seconds = 0.0
        with self._tolerated("fetching"):
            self._look_up(invocation)

    def recall(self, use: str, build: Callable[[Any, float], _T]) -> _T | None:
        """What `build` makes of the use's payload and seconds, if the trace can be skipped."""
        result = self._record.results.get(use) if self._record else None
        if not (result and result.payload and self._before) or self._is_traced or self._problem:
            return None
        if self._process.audits or self._records.is_revoked() or _settings.mode() is Mode.REFRESH:
            return None
        try:
            with self._timing("fetching"):
                payload = loads(result.payload)
            with self._process.plugin.cache.run.stopwatch.timing("fetching"):
                built = build(payload, result.seconds)
        except Exception as error:
            self._why_not_recalled = _explain(error)
            return None
        self._is_recalled = True
        self._process.ledger.note(self._before)
        self._report("skipped", "two earlier traces agreed", result.seconds)
        return built

    def trace(self, invocation: Invocation) -> Any:
        """Traces on this thread, unless JAX has already. Returns None if that is left to JAX."""
        if invocation.traced and not self._is_traced:
            self._problem = self._problem or _TRACED_BEFORE
        if invocation.traced or self._is_traced or self._problem:
            return invocation.traced
        if self._is_recalled and not self.is_as_recalled(invocation):
            self._problem = "what it depends on has changed since it was skipped"
            return None
        ledger, started = self._process.ledger, time.monotonic()
        try:
            with watch.watch() as seen:
                traced = invocation.trace(ledger.era)
        except BaseException:
            ledger.start_era()
            raise
        self._is_traced, self._seconds = True, time.monotonic() - started
        with self._tolerated("tracing"):
            self._record_trace(invocation, traced, seen)
        return traced

    def learn(self, use: str, lowering_seconds: float, outcome: Callable[[], Outcome]) -> None:
        """Compares what a real trace has given with the record, and moves the record on."""
        seconds, self._seconds = self._seconds + lowering_seconds, 0
        try:
            with self._timing("tracing"):
                fate, reason = self._compare(use, seconds, outcome)
        except Exception as error:
            fate, reason = "traced", _explain(error)
        self._report(fate, reason, seconds)

    def forbid(self, use: str, why: str) -> None:
        """Keeps all later runs from skipping this use."""
        with self._tolerated("tracing"):
            known = self._record.results.get(use) if self._record else None
            if self._record and not (known and known.problem):
                self._store(use, Result("", "", 0, problem=why))
        self._report("traced", why, self._seconds)

    def is_as_recalled(self, invocation: Invocation) -> bool:
        with contextlib.suppress(Refusal):
            identity, walk = self._identify(invocation)
            if self._before and identity == self._identity:
                now = self._process.ledger.read(self._before.probes(), walk)
                return not now.changed_since(self._before)
        return False

    def _look_up(self, invocation: Invocation) -> None:
        if invocation.traced:
            raise Refusal(_TRACED_BEFORE)
        self._process.calls[self._name] += 1
        self._ordinal = self._process.calls[self._name]
        if self._ordinal > _MOST_CALLS:
            raise Refusal(f"it has been called in over {_MOST_CALLS} ways")
        self._identity, walk = self._identify(invocation)
        self._key = self._records.key(invocation.name, repr(self._identity))
        record, self._uid = self._records.get(self._key)
        if not isinstance(record, Record):
            return
        self._process.plugin.cache.run.used(self._key)
        try:
            self._before = self._process.ledger.read(record.guards.probes(), walk)
            if changed := self._before.differs_from(record.guards):
                raise Refusal(f"{changed} has changed")
            self.out_tree = loads(record.out_tree, walk) if record.out_tree else None
            self._record = record
        except Exception as error:
            self._why_new = _explain(error)

    def _identify(
        self, invocation: Invocation, in_detail: bool = False
    ) -> tuple[dict[str, str], Walk]:
        walk = Walk(self._vouch.ignored, in_detail=in_detail)
        named = [*invocation.identity(), *self._process.circumstances().items()]
        identity = {f"{at} {name}": walk.digest(it, name) for at, (name, it) in enumerate(named)}
        return identity | {"ignored": repr(self._vouch.ignored)}, walk

    def _record_trace(self, invocation: Invocation, traced: Any, seen: watch.Seen) -> None:
        ledger, own, old = self._process.ledger, guards.probes_of(seen), self._record
        probes = ledger.with_earlier(own)
        # What a trace reads can be checked for its effects only from the next run on.
        is_new = not old or (not old.out_tree and _reads_more(own, old.guards))
        try:
            tree = Walk(self._vouch.ignored).brief_digest(traced.out_tree, "its result")
            self._tree_digest = tree
            identity, walk = self._identify(invocation, in_detail=not old)
            known = set(old.guards.probes() if old else ())
            after = ledger.read(probes | known if is_new else known, walk)
        except Refusal:
            ledger.start_era()
            raise
        ledger.note(after)
        if problem := seen.problem or jit.why_not_plain(traced) or self._effect(identity, after):
            raise Refusal(problem)
        if not old or is_new:
            self._record = Record(after)
            self._explain_change(invocation, walk, is_known=bool(old))
        elif not old.out_tree:
            old.out_tree = dumps_faithfully(traced.out_tree, walk)

    def _effect(self, identity: dict[str, str], after: Reading) -> str | None:
        parts = (name for name, digest in identity.items() if self._identity[name] != digest)
        changed = next((f"what `{name.partition(' ')[2]}` holds" for name in parts), None)
        changed = changed or (after.changed_since(self._before) if self._before else None)
        return changed and f"its trace changes {changed}"

    def _explain_change(self, invocation: Invocation, walk: Walk, is_known: bool) -> None:
        if is_known:
            self._why_new = "its trace has read more than the last"
        elif jax.process_index() == 0:
            place = f"{self._name} {self._ordinal}"
            changed = changes.since_last_run(self._records, invocation.name, place, walk.details)
            self._why_new = changed or self._why_new

    def _compare(
        self, use: str, seconds: float, outcome: Callable[[], Outcome]
    ) -> tuple[Fate, str]:
        known = self._record.results.get(use) if self._record else None
        is_audit = bool(known and known.payload and self._is_traced)
        if self._records.is_revoked():
            return "revoked", f"use a new version, or `tpucache rm {self._records.revocation}`"
        if known and known.problem:
            raise Refusal(known.problem)
        try:
            essence, payload = outcome()
        except ImpureProgram:
            if is_audit:
                return self._revoke()
            raise
        digest = hashed(Walk().brief_digest(essence) + self._tree_digest)
        if known and is_audit and digest != known.digest:
            return self._revoke()
        if self._problem or not self._record:
            raise Refusal(self._problem)
        if is_audit and self._why_not_recalled:
            raise Refusal(self._why_not_recalled)
        if is_audit:
            return "audited", "the trace gave the remembered program"
        if known and digest != known.digest:
            self._store(use, Result("", "", 0, problem=_UNSTEADY))
            raise Refusal(_UNSTEADY)
        if not (known and known.witness != self._process.witness and self._record.out_tree):
            self._store(use, Result(digest, self._process.witness, seconds))
            return "recorded", f"{self._why_new}; a second trace must agree"
        dumps_faithfully(essence)
        self._store(use, Result(digest, known.witness, min(seconds, known.seconds), dumps(payload)))
        return "recorded", "two traces have agreed, so the next run can skip it"

    def _store(self, use: str, result: Result) -> None:
        assert self._record
        if _settings.mode() is Mode.READ_ONLY:
            raise Refusal("TPUCACHE_MODE=read-only")
        self._record.results[use] = result
        seconds = sum(it.seconds for it in self._record.results.values())
        self._uid = self._records.put(self._key, self._record, self._uid, seconds)
        if self._uid is None:
            raise Refusal("its record could not be stored")
        self._process.plugin.cache.run.used(self._key)

    def _revoke(self) -> tuple[Fate, str]:
        why = "its trace depends on something that neither the code version nor a guard covers"
        is_done = self._records.revoke(f"{self._name}: {why}")
        done = "All that this version remembered is revoked"
        warn(
            f"AUDIT FAILED: the remembered program of {self._name} is stale: {why}. This run uses "
            "the traced program, but earlier runs may have run the wrong one. "
            f"{done if is_done else 'This process could not revoke the version, so stop using it'}."
        )
        return "stale", f"{why}; the version {'is' if is_done else 'could not be'} revoked"

    def _report(self, fate: Fate, reason: str, seconds: float) -> None:
        self._process.report(self._name, fate, reason, seconds)

    @contextlib.contextmanager
    def _timing(self, phase: Phase) -> Iterator[None]:
        with self._process.plugin.cache.run.stopwatch.timing(phase), _without_collections():
            yield

    @contextlib.contextmanager
    def _tolerated(self, phase: Phase) -> Iterator[None]:
        """Whatever goes wrong here, the job goes on as without this package."""
        try:
            with self._timing(phase):
                yield
        except Exception as error:
            self._problem = self._problem or _explain(error)


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """A walk's short-lived objects would set off a full collection, which takes longer than it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _reads_more(own: set[Probe], recorded: Reading) -> bool:
    more = own - recorded.values.keys()
    return any(kind != "source" and not (kind == "global" and is_fixed(at)) for kind, at, _ in more)


def _explain(error: Exception) -> str:
    return str(error) if isinstance(error, Refusal) else f"tpucache failed with {error!r}"
