"""Turns the plugin on, and decides which programs it takes off JAX's hands."""

import atexit
import contextlib
import threading

import jax

from .._errors import Error
from .._native import Client
from . import _internals, _settings
from ._internals import Program
from ._journal import Journal, warn_once
from ._request import Request
from ._sharing import Turns
from ._store import Store


class _Plugin:
    def __init__(self, client: Client) -> None:
        self.connect(client)
        self._turns = Turns()
        self._journal = Journal(_settings.verbose)
        self._reported: set[str] = set()

    def connect(self, client: Client) -> None:
        self.client = client
        self.store = Store(client)
        atexit.register(self.store.line.flush)

    def request(self, program: Program) -> Request | None:
        if _settings.disabled():
            return None
        if reason := _settings.why_caching_is_off():
            self._stand_aside(reason)
            return None
        try:
            # JAX's own sharing has every rank wait for the first, which must therefore compile.
            shared_by_jax = _settings.jax_flag("jax_share_binary_between_hosts")
            if shared_by_jax and program.spans_processes:
                self._stand_aside("jax_share_binary_between_hosts is set")
                return None
            return Request(program, self.store, self._turns, self._journal)
        except Exception as error:  # A misfit that no signature shows.
            _complain(self.client, repr(error))
            return None

    def no_key(self) -> None:
        self._stand_aside(_settings.why_caching_is_off() or "JAX makes no cache key for a program")

    def _stand_aside(self, reason: str) -> None:
        """No warning, since the user has asked for it. Whoever wonders later can ask the node."""
        if reason not in self._reported and not _settings.disabled():
            self._reported.add(reason)
            self.store.line.report_turned_off(reason)


_lock = threading.Lock()
_plugin: _Plugin | None = None


def install(addr: str | None = None, token: str | None = None) -> bool:
    """Sends JAX's compiles through the cache from now on, and returns whether it does.

    The arguments are those of `tpucache.Client`. With TPUCACHE_DISABLE=1, or on a JAX that the
    plugin does not fit, JAX is left as it is. Calling it again can only change the node.
    """
    global _plugin
    if _settings.disabled():
        return False
    with _lock:
        if _plugin:
            if addr or token:
                _plugin.connect(Client(addr, token))
            return True
        client = Client(addr, token)
        if problem := _internals.misfit():
            _complain(client, problem)
            return False
        _plugin = _Plugin(client)
        _internals.intercept(_plugin.request, _plugin.no_key)
        return True


def installed_store() -> Store | None:
    return _plugin.store if _plugin else None


def _complain(client: Client, problem: str) -> None:
    message = f"the plugin does not fit JAX {jax.__version__}: {problem}"
    if warn_once("misfit", f"{message}. JAX runs without the cache; look for a newer tpucache"):
        with contextlib.suppress(Error):
            client.impatient().report(message)
