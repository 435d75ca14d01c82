"""Turns the plugin on, and decides which programs it handles and which it leaves to JAX."""

import contextlib
import functools
import threading
from typing import Any

from .. import _job
from .._errors import Error
from .._native import Client, PluginLine
from . import _exclusions, _flags, _gate, _internals, _ranks, _settings, _workers
from ._cache import Cache
from ._internals import Misfit, Program, cache_object, start_up
from ._keys import Keys
from ._limited import WHAT_IS_LOST, Limited
from ._loader import Loader
from ._log import warn_once
from ._request import Request
from ._run import Stats
from ._settings import Mode
from ._stopwatch import PHASES
from ._wait import LONGEST_SECONDS

_MIXED_JOB = "a rank of this job has no plugin, so programs that span ranks are left to JAX"


class _LeftToJax(threading.local):
    """Why this thread's latest program has gone JAX's own way."""

    reason = ""


_left_to_jax = _LeftToJax()


@functools.cache
def _guard_compiles() -> None:
    """A `Request` checks its own program first, and knows better why. This is for all others."""
    _internals.before_each_compile(
        lambda name: _gate.check(name, lambda: _left_to_jax.reason or "it is not in the cache")
    )


class Plugin:
    def __init__(self, client: Client, misfit: Misfit | None) -> None:
        self.cache = Cache(client)
        self._limited: Limited | None = None
        self._reported: set[str] = set()
        cache_object.allow_stand_ins()
        _internals.mend_saving()
        _internals.phases.follow(
            enter=lambda stage: self.cache.run.stopwatch.enter(stage),
            leave=lambda: self.cache.run.stopwatch.leave(),
        )
        if start_up.has_a_back_end():
            _flags.guess_start()
        start_up.around_each_back_end(before=self._register_rank, after=self._back_end_started)
        if misfit:
            self._limit(misfit)
        else:
            _internals.intercept(self)
        self._register_rank()

    @property
    def is_limited(self) -> bool:
        return self._limited is not None

    def takes(self, program: Program) -> bool:
        taken, _left_to_jax.reason = not (_settings.disabled() or self._limited), ""
        if taken and (reason := _exclusions.why_left_to_jax(program) or _why_mixed(program)):
            self._report_left_to_jax(reason)
            taken = False
            _left_to_jax.reason = reason
        if not taken:
            _ranks.announce_left_to_jax(program)
        return taken

    def has(self, program: Program) -> bool:
        """JAX asks this of a profile-guided program, and all ranks must get the same answer."""
        keys, cache = Keys(program), self.cache
        found = bool(
            cache.pack_reader(program.backend).find(keys.own)
            or cache.store.find(keys.own)
            or any(map(cache.directory.get, keys.of_files))
        )
        if not (vote := _ranks.vote_on(program, keys.own, question="is-stored")):
            return found
        if not found:
            vote.against()
        return found and bool(vote.to_load(0, LONGEST_SECONDS))

    def handler(self, program: Program) -> Request | None:
        try:
            return Request(program, self.cache)
        except Exception as error:  # A misfit that no signature shows.
            self._limit(Misfit(repr(error), limited=True), program)
            return None

    def got_no_key(self) -> None:
        self._report_left_to_jax("JAX makes no cache key for a program")

    def _register_rank(self) -> None:
        self.cache.run.join_ranks()
        if not self._limited:
            _ranks.join()

    def _back_end_started(self, backend: Any) -> None:
        _flags.note_start()
        if not self._limited and _settings.loads_ahead(backend.platform):
            loader = Loader(self.cache.store, self.cache.job, backend)
            self.cache.loaders[backend.platform] = loader

    def _limit(self, misfit: Misfit, program: Program | None = None) -> None:
        if warn_once("misfit", f"{misfit}. {WHAT_IS_LOST}. Look for a newer tpucache"):
            self._limited = Limited(self.cache, program)
            with contextlib.suppress(Error):
                self.cache.store.line.report_limited(str(misfit))

    def _report_left_to_jax(self, reason: str) -> None:
        """Tells the node, for `tpucache why`. It does not warn, since the user has chosen this."""
        if reason not in self._reported:
            self._reported.add(reason)
            self.cache.store.line.report_turned_off(reason)


def _why_mixed(program: Program) -> str | None:
    if _ranks.must_agree(program) and (ranks := _ranks.join()) and not ranks.all_have_the_plugin():
        warn_once("mixed", _MIXED_JOB)
        return _MIXED_JOB
    return None


_lock = threading.Lock()
_plugin: Plugin | None = None


def install(addr: str | None = None, token: str | None = None) -> bool:
    """Sends JAX's compiles through the cache from now on, and returns whether it does.

    That goes for the workers that `multiprocessing` starts later, too. The arguments are those of
    `tpucache.Client`. With TPUCACHE_DISABLE=1, or on a JAX with no cache object that the plugin
    knows, JAX is left as it is. Calling it again can only change the node.
    """
    first = _plugin is None
    if (installed := install_here(addr, token)) and (first or addr or token):
        _workers.pass_on(addr, token)
    return installed


def install_here(addr: str | None = None, token: str | None = None) -> bool:
    global _plugin
    if _settings.disabled():
        return False
    with _lock:
        if _plugin:
            if addr or token:
                _plugin.cache.connect(Client(addr, token))
            return True
        if _settings.mode() is Mode.REQUIRE:
            _guard_compiles()
        client, misfit = _job.client(addr, token), _internals.misfit()
        if misfit and not misfit.limited:
            if warn_once("misfit", f"{misfit}. JAX runs without the cache"):
                with contextlib.suppress(Error):
                    PluginLine(client, _job.name()).counting_client.report(str(misfit))
            return False
        _plugin = Plugin(client, misfit)
        _job.expect(addr, token)
        return True


def stats() -> Stats:
    """This process's own figures so far, as `tpucache job --json` has them for a run.

    Without the plugin they are all zero.
    """
    if _plugin:
        return _plugin.cache.run.stats()
    seconds = dict.fromkeys(PHASES, 0.0)
    return Stats(job=_job.name(), hits=0, compiles=0, saved_seconds=0, seconds=seconds)


def installed() -> Plugin | None:
    return _plugin
