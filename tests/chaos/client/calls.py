"""Each call of the Python client, written to the history before it is made and after it returns."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tpucache

from ..disks import Disks, name_of
from ..history import Call, Callback, Journal


class Caller:
    """A client whose list of addresses leads to `nodes`."""

    def __init__(
        self,
        cache: tpucache.Client,
        nodes: list[str],
        journal: Journal,
        disks: Disks,
    ) -> None:
        self.cache = cache
        self.nodes = nodes
        self.journal = journal
        self.disks = disks
        self.called_back = threading.Event()

    @contextmanager
    def recording(self, op: str, subject: str, **args: Any) -> Iterator[Call]:
        """An exception of any kind becomes the call's outcome, for the checker to judge."""
        call = Call(start=time.monotonic(), op=op, subject=subject, nodes=self.nodes, args=args)
        self.journal.write(call)
        try:
            yield call
            call.outcome = "ok"
        except Exception as error:
            call.outcome = type(error).__name__
            call.result.setdefault("error", str(error))
        call.end = time.monotonic()
        self.journal.write(call)

    def work(self, call: Call, seconds: float) -> None:
        """Stands for the work of a function that the client calls back."""
        callback = self.journal.write(Callback(start=time.monotonic(), call=call.id))
        self.called_back.set()
        time.sleep(seconds)
        callback.end = time.monotonic()
        self.journal.write(callback)

    def put(self, key: str, value: bytes, wait: bool) -> Call:
        with self.recording("put", key, value=name_of(value), wait=wait) as call:
            info = self.cache.put(key, value, wait)
            call.result = {"uid": info.uid, "created": info.created, "durable": info.durable}
        if call.result.get("created"):
            self.journal.write(self.disks.look_for(value, call))
        return call

    def compile(self, key: str, value: bytes, seconds: float, timeout: float) -> Call:
        def compile() -> bytes:
            self.work(call, seconds)
            return value

        with self.recording("compile", key, value=name_of(value), timeout=timeout) as call:
            call.result = {"value": name_of(self.cache.get_or_compile(key, compile, timeout))}
        if call.result.get("value") == call.args["value"]:
            self.journal.write(self.disks.look_for(value, call))
        return call

    def get(self, key: str) -> Call:
        return self._read("get", key, self.cache.get)

    def view(self, key: str) -> Call:
        return self._read("view", key, self.cache.view)

    def _read(self, op: str, key: str, read: Callable[[str], bytes | memoryview | None]) -> Call:
        with self.recording(op, key) as call:
            value = read(key)
            call.result = {"value": None if value is None else name_of(bytes(value))}
        return call

    def find(self, key: str) -> Call:
        with self.recording("find", key) as call:
            found = self.cache.find(key)
            call.result = (
                {"value": name_of(found.read()), "uid": found.uid} if found else {"value": None}
            )
        return call

    def lookup_uid(self, key: str, uid: int) -> Call:
        with self.recording("lookup_uid", key, uid=uid) as call:
            program = self.cache.lookup_uid(uid, 0)
            assert program, "every entry has a main program"
            call.result = {"value": name_of(program.executable), "uid": uid}
        return call

    def remove(self, key: str) -> Call:
        with self.recording("remove", key) as call:
            call.result = {"removed": self.cache.remove(key)}
        return call

    def register_key(self, family: str, key: int, intermediate: int) -> None:
        with self.recording("register_key", family, key=key, intermediate=intermediate):
            self.cache.fingerprints.register_key(key, intermediate)

    def register_value(self, family: str, intermediate: int, value: str) -> None:
        with self.recording(
            "register_value", family, intermediate=intermediate, value=value
        ) as call:
            paired = self.cache.fingerprints.register_value(intermediate, value.encode())
            call.result = {"paired": paired}

    def fingerprint(self, family: str, key: int) -> None:
        with self.recording("fingerprint", family, key=key) as call:
            value = self.cache.fingerprints.lookup(key)
            call.result = {"value": None if value is None else value.decode()}

    def count(self) -> None:
        with self.recording("count", "fingerprints") as call:
            call.result = {"count": len(self.cache.fingerprints)}
