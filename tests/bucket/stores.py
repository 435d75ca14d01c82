"""An object store as a test sees it: how nodes are pointed at it, and its objects."""

import uuid
from collections.abc import Iterable
from pathlib import Path

from blake3 import blake3

from bucket.proxy import Proxy
from bucket.s3 import ACCESS_KEY, BUCKET, REGION, SECRET_KEY, S3Server


def blob_name(value: bytes) -> str:
    return f"blobs/{blake3(value).hexdigest()}"


def _listed(names: Iterable[str], folder: str) -> set[str]:
    """Marks of use and removal are left out, unless their folder is asked for."""
    return {name for name in names if folder or not name.startswith(("uses/", "removed/", "clock"))}


def record_name(key: str) -> str:
    return f"entries/{blake3(key.encode()).hexdigest()}"


class Folder:
    def __init__(self, path: Path) -> None:
        path.mkdir()
        self.path, self.url, self.env = path, path.as_uri(), {}

    def names(self, folder: str = "") -> set[str]:
        # An upload is a file called NAME#1 until it is whole. S3 does not list one either.
        files = (file for file in self.path.glob(f"{folder or '*'}/*") if "#" not in file.name)
        return _listed((str(file.relative_to(self.path)) for file in files), folder)

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def write(self, name: str, contents: bytes) -> None:
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_bytes(contents)

    def delete(self, name: str) -> None:
        (self.path / name).unlink()


class S3Prefix:
    """A fresh prefix of the server's bucket. Nodes reach it through `proxy`, and tests directly."""

    def __init__(self, server: S3Server) -> None:
        self._s3, self._prefix = server.client, f"team/{uuid.uuid4()}"
        self.url = f"s3://{BUCKET}/{self._prefix}"
        self.proxy = Proxy(server.port)
        self.env = {
            "AWS_ENDPOINT_URL": self.proxy.endpoint,
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": REGION,
            "NO_PROXY": "127.0.0.1",
        }

    def names(self, folder: str = "") -> set[str]:
        pages = self._s3.get_paginator("list_objects_v2").paginate(
            Bucket=BUCKET, Prefix=f"{self._prefix}/{folder}"
        )
        keys = (item["Key"] for page in pages for item in page.get("Contents", []))
        names = (key.removeprefix(f"{self._prefix}/") for key in keys if not key.endswith("/"))
        return _listed(names, folder)

    def read(self, name: str) -> bytes:
        return self._s3.get_object(**self._at(name))["Body"].read()

    def write(self, name: str, contents: bytes) -> None:
        self._s3.put_object(**self._at(name), Body=contents)

    def delete(self, name: str) -> None:
        self._s3.delete_object(**self._at(name))

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": BUCKET, "Key": f"{self._prefix}/{name}"}


Store = Folder | S3Prefix
