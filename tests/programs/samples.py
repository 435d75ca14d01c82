"""Entries whose every part differs, so that a lookup of the wrong one shows."""

from harness import program
from tpucache import Entry, Program

TARGETS = ("main", "sharding", "unsharding")


def sample_program(target: str, core: int) -> Program:
    return Program(
        program(f"{target} {core}"),
        compiler_metadata=f"compiler {target} {core}".encode(),
        host_compute_metadata=f"host {target} {core}".encode(),
        may_modify_variables=core % 2 == 1,
    )


def sample_entry(cores: int) -> Entry:
    return Entry(*([sample_program(target, core) for core in range(cores)] for target in TARGETS))


def parts(program: Program) -> tuple[bytes, bytes, bytes, bool]:
    return (
        bytes(program.executable),
        bytes(program.compiler_metadata),
        bytes(program.host_compute_metadata),
        program.may_modify_variables,
    )
