"""The bytes of TensorFlow's GetTpuProgram, spelt out so as not to lean on the node's own .proto."""

from tpucache import Program

MAIN, SHARDING, UNSHARDING = 1, 2, 3


def by_key(proto_key: str, target: int) -> bytes:
    return field(1, proto_key.encode()) + field(3, target)


def by_uid(uid: int, index: int, target: int) -> bytes:
    return field(2, field(1, uid) + field(2, index)) + field(3, target)


def response(program: Program) -> bytes:
    """For a program that has all its parts."""
    return (
        field(1, field(1, program.executable))
        + field(2, program.host_compute_metadata)
        + (field(3, 1) if program.may_modify_variables else b"")
        + field(4, field(1, program.compiler_metadata))
    )


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value % 2**64)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(number: int) -> bytes:
    rest, low = divmod(number, 128)
    return bytes([low | 128]) + _varint(rest) if rest else bytes([low])
