"""A relay before the S3 server that notes each request, and can refuse, throttle, hang or crawl."""

import contextlib
import re
import socket
import threading
import time

REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")
WRITES = frozenset({"PUT", "POST", "DELETE"})
READS = frozenset({"GET", "HEAD"})
PIECE = 64 << 10
SLOW_DOWN = b"HTTP/1.1 429 Too Many Requests\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Proxy:
    """It passes bytes on untouched, so their signatures hold."""

    def __init__(self, upstream_port: int) -> None:
        self.requests: list[tuple[str, str]] = []
        self.downloaded = self.uploaded = 0
        self._upstream = ("127.0.0.1", upstream_port)
        self.limits_writes, self.throttled = False, 0
        self._written: dict[bytes, float] = {}
        self._flowing = threading.Event()
        self.mend()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def refuse(self, methods: frozenset[str] = READS | WRITES) -> None:
        """Hang up on these requests."""
        self._refused = methods

    def hang(self) -> None:
        self._flowing.clear()

    def crawl(self, seconds_per_piece: float) -> None:
        self._delay = seconds_per_piece

    def mend(self) -> None:
        self._refused, self._delay = frozenset[str](), 0.0
        self._flowing.set()

    def count(self, method: str, part_of_path: str = "") -> int:
        return sum(made == method and part_of_path in path for made, path in self.requests)

    def close(self) -> None:
        self.mend()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _comes_too_soon(self, method: bytes, path: bytes) -> bool:
        """GCS takes one write a second to a name."""
        if not self.limits_writes or method != b"PUT":
            return False
        if time.monotonic() < self._written.get(path, 0) + 1:
            return True
        self._written[path] = time.monotonic()
        return False

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.create_connection(self._upstream) as server:
            responses = threading.Thread(target=self._relay, args=[server, client], daemon=True)
            responses.start()
            self._relay(client, server, upward=True)
            responses.join()

    def _relay(self, source: socket.socket, sink: socket.socket, upward: bool = False) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while piece := source.recv(PIECE):
                if upward and (line := REQUEST_LINE.match(piece)):
                    self.requests.append((line[1].decode(), line[2].decode()))
                    if line[1].decode() in self._refused:
                        break
                    if self._comes_too_soon(*line.groups()):
                        self.throttled += 1
                        source.sendall(SLOW_DOWN)
                        while source.recv(PIECE):
                            pass
                        break
                self._flowing.wait()
                time.sleep(self._delay)
                if upward:
                    self.uploaded += len(piece)
                else:
                    self.downloaded += len(piece)
                sink.sendall(piece)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
