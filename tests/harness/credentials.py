"""A set of certificates and tokens, as `tpucache certs` makes it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .command import cli
from .process import Argument


@dataclass(frozen=True)
class Credentials:
    directory: Path

    @classmethod
    def create(cls, directory: Path) -> Self:
        cli("certs", directory)
        return cls(directory)

    @property
    def ca_file(self) -> Path:
        return self.directory / "ca.crt"

    @property
    def token_file(self) -> Path:
        return self.directory / "token"

    @property
    def read_token_file(self) -> Path:
        return self.directory / "read-token"

    @property
    def token(self) -> str:
        return self.token_file.read_text().split()[0]

    @property
    def read_token(self) -> str:
        return self.read_token_file.read_text().split()[0]

    @property
    def node_flags(self) -> list[Argument]:
        return [
            *("--tls-dir", self.directory),
            *("--token-file", self.token_file),
            *("--read-token-file", self.read_token_file),
        ]

    @property
    def client_env(self) -> dict[str, Argument]:
        return {"TPUCACHE_TOKEN_FILE": self.token_file, "TPUCACHE_CA_FILE": self.ca_file}
