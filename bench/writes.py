"""The replicated writes that are compared. Each is called with consecutive fresh numbers."""

import itertools
import os
import random
from collections.abc import Callable, Iterator

import tpucache
from harness import rpc

Write = Callable[[int], object]


def fresh_numbers() -> Iterator[int]:
    """Consecutive numbers from an even one, which no other writer will reach."""
    return itertools.count(2 * random.getrandbits(62))


def registration(address: str) -> Write:
    """An even number registers a key, and the next one its value: one Raft write each."""
    table = tpucache.Client(address).fingerprints

    def write(number: int) -> None:
        if number % 2 == 0:
            table.register_key(number, number)
        else:
            assert table.register_value(number - 1, _value(number))

    return write


def grpcio_registration(address: str) -> Write:
    """The same through grpcio, so that the client costs what etcd's does."""
    stub, pb = rpc.stub(rpc.channel(address)), rpc.messages()

    def write(number: int) -> None:
        request_id = os.urandom(16)
        if number % 2 == 0:
            key = pb.RegisterKeyRequest(key=number, intermediate=number, request_id=request_id)
            stub.RegisterKey(key, timeout=30)
        else:
            value = pb.RegisterValueRequest(
                intermediate=number - 1, value=_value(number), request_id=request_id
            )
            assert stub.RegisterValue(value, timeout=30).registered

    return write


def etcd_put(address: str, timeout: float = 30) -> Write:
    put = rpc.channel(address).unary_unary("/etcdserverpb.KV/Put")

    def write(number: int) -> None:
        # A PutRequest: field 1, a key of 8 bytes, and field 2, a value of 32.
        put(b"\x0a\x08" + number.to_bytes(8) + b"\x12\x20" + _value(number), timeout=timeout)

    return write


def _value(number: int) -> bytes:
    return number.to_bytes(32)
