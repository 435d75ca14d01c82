"""What stands in for a TPU executable, which only libtpu could make."""

from importlib import metadata

SMALL_MODEL_BYTES = 42_000_000
GPT2_BYTES = 137_000_000


def machine_code(size: int = SMALL_MODEL_BYTES) -> bytes:
    """The start of jaxlib's own library.

    tpucache and its peers compress, which random bytes would defeat. A CPU executable repeated up
    to this size would shrink to nothing in a peer's one file, and not in tpucache's chunks.
    """
    library = metadata.distribution("jaxlib").locate_file("jaxlib/libjax_common.so")
    with open(str(library), "rb") as file:
        code = file.read(size)
    assert len(code) == size, f"{library} has only {len(code)} bytes"
    return code
