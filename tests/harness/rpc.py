"""A stock gRPC client of a node, generated from the .proto file by grpcio-tools."""

import functools
import importlib
import subprocess
import sys
import tempfile
from types import ModuleType
from typing import Any

import grpc

from .command import REPOSITORY

PROTO = REPOSITORY / "proto" / "tpucache" / "v1" / "cache.proto"


@functools.cache
def generated() -> tuple[ModuleType, ModuleType]:
    """The modules `cache_pb2` (messages) and `cache_pb2_grpc` (stubs)."""
    with tempfile.TemporaryDirectory() as out:
        # From the file's own folder: `tpucache.v1` would clash with the Python package.
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO.parent}", PROTO.name]
        subprocess.run([*protoc, f"--python_out={out}", f"--grpc_python_out={out}"], check=True)
        sys.path.insert(0, out)
        try:
            return importlib.import_module("cache_pb2"), importlib.import_module("cache_pb2_grpc")
        finally:
            sys.path.remove(out)


def messages() -> Any:
    """The module of message classes."""
    return generated()[0]


def service() -> Any:
    """The descriptor of the service, which lists its methods."""
    (descriptor,) = messages().DESCRIPTOR.services_by_name.values()
    return descriptor


def channel(addr: str, ca: bytes | None = None) -> grpc.Channel:
    """A channel to `unix:///PATH` or `HOST:PORT`, over TLS if a CA's certificate is given."""
    options = [
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),
        # grpcio would send a socket's escaped path, which is not a valid HTTP/2 authority.
        ("grpc.default_authority", "localhost"),
    ]
    if ca is None:
        return grpc.insecure_channel(addr, options)
    return grpc.secure_channel(addr, grpc.ssl_channel_credentials(ca), options)


def stub(channel: grpc.Channel) -> Any:
    return getattr(generated()[1], f"{service().name}Stub")(channel)


def bearer(token: str) -> list[tuple[str, str]]:
    """The metadata that shows a token."""
    return [("authorization", f"Bearer {token}")]
