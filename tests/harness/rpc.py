"""A stock gRPC client of a node, generated from the .proto file by grpcio-tools."""

import contextlib
import functools
import importlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import grpc

from .command import REPOSITORY
from .values import MIB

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


def upload(key: str, value: bytes, size: int | None = None, **header: Any) -> Iterator[Any]:
    """The requests of a `Put` of one executable, which claims to have `size` bytes."""
    pb = messages()
    main = [pb.Program(executable_size=len(value) if size is None else size)]
    yield pb.PutRequest(header=pb.PutHeader(key=pb.Key(prefix=key), main=main, **header))
    for start in range(0, len(value), MIB):
        yield pb.PutRequest(data=value[start : start + MIB])


def code_of(channel: grpc.Channel, method: Any, metadata: Any = None) -> grpc.StatusCode:
    """The status with which a call ends, given its descriptor and one empty request."""
    # On the wire, every kind of call is a stream each way.
    call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
    responses = call(iter([b""]), metadata=metadata, timeout=20)
    with contextlib.suppress(grpc.RpcError):
        list(responses)
    return responses.code()
