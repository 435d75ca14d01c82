"""gRPC spoken frame by frame, for what a stock client will not do: stall, or make 100,000 calls."""

import contextlib
import itertools
import socket
import struct
import threading
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import hpack

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RESET, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
END_STREAM = ACK = 1
END_HEADERS = 4
INITIAL_WINDOW_SIZE = 4
DEFAULT_WINDOW, LARGEST_WINDOW, LARGEST_FRAME = 65_535, 2**31 - 1, 16_384


def connect(address: str) -> socket.socket:
    """A bare connection to `unix:///PATH` or `HOST:PORT`."""
    if address.startswith("unix://"):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address.removeprefix("unix://"))
        return connection
    host, port = address.split(":")
    connection = socket.create_connection((host, int(port)), timeout=10)
    connection.settimeout(None)
    return connection


def framed(message: Any) -> bytes:
    """A protobuf message, or its bytes, as gRPC puts it on a stream."""
    body = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack(">BI", 0, len(body)) + body


@dataclass
class Call:
    stream: int
    sent: int = 0
    granted: int = 0
    received: bytearray = field(default_factory=bytearray)
    answered: bool = False
    ended: bool = False
    code: int | None = None
    details: str = ""

    def messages(self) -> list[bytes]:
        messages, start = [], 0
        while start < len(self.received):
            end = start + 5 + int.from_bytes(self.received[start + 1 : start + 5])
            messages.append(bytes(self.received[start + 5 : end]))
            start = end
        return messages


class Connection:
    """It answers pings, as a live process does. It takes only `window` bytes of each response."""

    def __init__(self, address: str, *, window: int = LARGEST_WINDOW) -> None:
        self._socket = connect(address)
        self._encoder, self._decoder = hpack.Encoder(), hpack.Decoder()
        self._streams = itertools.count(1, 2)
        self._whole = Call(0, granted=DEFAULT_WINDOW)
        self._calls = {0: self._whole}
        self._window = DEFAULT_WINDOW
        self._writing, self._news = threading.Lock(), threading.Condition()
        self._socket.sendall(PREFACE)
        self._write(SETTINGS, 0, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, window))
        self._write(WINDOW_UPDATE, 0, 0, struct.pack(">I", LARGEST_WINDOW - DEFAULT_WINDOW))
        threading.Thread(target=self._listen, daemon=True).start()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def call(self, method: str, data: bytes = b"", *, end: bool = False, token: str = "") -> Call:
        """Start a call to a method of the cache, or to a whole path."""
        path = method if "/" in method else f"/tpucache.v1.Cache/{method}"
        headers = {":method": "POST", ":scheme": "http", ":authority": "localhost", ":path": path}
        if token:
            headers["authorization"] = f"Bearer {token}"
        block = self._encoder.encode(headers | {"content-type": "application/grpc"})
        call = Call(next(self._streams))
        with self._news:
            call.answered = call.ended = self._whole.ended
            self._calls[call.stream] = call
        self._write(HEADERS, END_HEADERS, call.stream, block)
        self.send(call, data, end=end)
        return call

    def send(self, call: Call, data: bytes, *, end: bool = False, patience: float = 30) -> bool:
        """Send as flow control allows. False if the node ended the call, or stopped taking data."""

        def room() -> int:
            of_call = self._window + call.granted - call.sent
            return min(LARGEST_FRAME, of_call, self._whole.granted - self._whole.sent)

        rest = memoryview(data)
        while rest:
            with self._news:
                if not self._news.wait_for(lambda: call.ended or room() > 0, patience):
                    return False
                if call.ended:
                    return False
                piece, rest = rest[: room()], rest[room() :]
                call.sent += len(piece)
                self._whole.sent += len(piece)
            self._write(DATA, END_STREAM if end and not rest else 0, call.stream, piece)
        return True

    def _write(self, kind: int, flags: int, stream: int, payload: bytes | memoryview) -> None:
        header = len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream)
        with self._writing, contextlib.suppress(OSError):  # The listener notes a hang-up.
            self._socket.sendall(header + payload)

    def _listen(self) -> None:
        with contextlib.suppress(OSError), self._socket.makefile("rb") as incoming:
            while len(header := incoming.read(9)) == 9:
                kind, flags, stream = struct.unpack(">BBI", header[3:])
                payload = incoming.read(int.from_bytes(header[:3]))
                with self._news:
                    self._note(self._calls[stream], kind, flags, payload)
                    self._news.notify_all()
                if kind in (PING, SETTINGS) and not flags & ACK:
                    self._write(kind, ACK, 0, payload if kind == PING else b"")
        with self._news:
            for call in self._calls.values():
                call.answered = call.ended = True
            self._news.notify_all()

    def _note(self, call: Call, kind: int, flags: int, payload: bytes) -> None:
        if kind == SETTINGS:
            settings = dict(struct.iter_unpack(">HI", payload))
            self._window = settings.get(INITIAL_WINDOW_SIZE, self._window)
        elif kind == WINDOW_UPDATE:
            call.granted += int.from_bytes(payload)
        elif kind == DATA:
            call.received += payload
        elif kind == HEADERS:
            fields = dict(self._decoder.decode(payload))
            if "grpc-status" in fields:
                call.code = int(fields["grpc-status"])
                call.details = unquote(fields.get("grpc-message", ""))
        if kind in (HEADERS, RESET):
            call.answered = True
            call.ended |= kind == RESET or bool(flags & END_STREAM)
