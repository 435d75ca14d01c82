"""Stand-ins on loopback for Google's metadata server, and for reading a folder as a GCS bucket."""

import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

WHEN = datetime(2026, 1, 1, tzinfo=UTC)


class Google:
    """Serves the files of a folder as `gs://bucket`, and the `strays` as names beside them."""

    url = "gs://bucket"

    def __init__(self, folder: Path) -> None:
        self.folder, self.strays, self.token_seconds = folder, list[str](), 0.0
        self.tokens = 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.google = self
        address = f"127.0.0.1:{self._server.server_port}"
        self.env = {
            "GOOGLE_BASE_URL": f"http://{address}",
            "GOOGLE_ALLOW_HTTP": "true",
            "GCE_METADATA_HOST": address,
            "GCE_METADATA_IP": address,
            "HOME": folder,
            "NO_PROXY": "127.0.0.1",
        }
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def listing(self, query: dict[str, str]) -> str:
        files = (str(file.relative_to(self.folder)) for file in self.folder.glob("*/*"))
        after = query.get("continuation-token") or query.get("start-after", "")
        names = sorted(
            name
            for name in [*files, *self.strays]
            if name.startswith(query["prefix"]) and name > after
        )
        page = names[: int(query.get("max-keys", 2))]
        rest = f"<Size>11</Size><LastModified>{WHEN.isoformat()}</LastModified>"
        items = "".join(f"<Contents><Key>{escape(name)}</Key>{rest}</Contents>" for name in page)
        if page != names:
            items += f"<NextContinuationToken>{escape(page[-1])}</NextContinuationToken>"
        return f"<ListBucketResult>{items}</ListBucketResult>"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        google, url = self.server.google, urlsplit(self.path)
        file = google.folder / unquote(url.path).removeprefix("/bucket").lstrip("/")
        if url.path.endswith("/token"):
            time.sleep(google.token_seconds)
            google.tokens += 1
            self._answer(200, json.dumps({"access_token": "made up", "expires_in": 3600}).encode())
        elif "prefix" in (query := {name: it[0] for name, it in parse_qs(url.query).items()}):
            self._answer(200, google.listing(query).encode())
        else:
            self._answer(*((200, file.read_bytes()) if file.is_file() else (404, b"")))

    def _answer(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", WHEN.strftime("%a, %d %b %Y %H:%M:%S GMT"))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
