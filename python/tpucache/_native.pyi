from collections.abc import Callable, Mapping
from typing import Literal, Self, TypeAlias, TypeVar, final

from typing_extensions import Buffer

from ._values import Entry, EntryInfo, Program
from .jax._miss import Report
from .jax._run import Figures

_K = TypeVar("_K", bound=str | Key)
_KeyLike: TypeAlias = str | Key
_Value: TypeAlias = Buffer | Entry
_Target: TypeAlias = Literal["main", "sharding", "unsharding"]

__version__: str

@final
class Key:
    def __new__(
        cls,
        prefix: str,
        session_handle: str | None = None,
        const_fingerprint: str | Callable[[], str] | None = None,
        session_id: int = 0,
        debug_string: str = "",
    ) -> Self: ...
    @property
    def prefix(self) -> str: ...
    @property
    def session_handle(self) -> str | None: ...
    @property
    def const_fingerprint(self) -> str | Callable[[], str] | None: ...
    @property
    def session_id(self) -> int: ...
    @property
    def debug_string(self) -> str: ...

@final
class Found:
    """An entry's first main executable, held by this process."""

    @property
    def uid(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def notes(self) -> dict[str, str]: ...
    def read(self, *, verify: bool = True) -> bytes:
        """A private copy. It is always hashed, and with no good copy this raises `Unavailable`."""

@final
class Lease:
    """The right to compile a key. `put` the value, then release; or just release."""

    def release(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

@final
class Declined:
    """There is neither a value nor a lease: compile without one."""

    @property
    def reason(self) -> Literal["busy", "let go", "timeout", "read only"]: ...
    @property
    def holder(self) -> str | None: ...

@final
class Fingerprints:
    """A one-to-one map from unsigned 64-bit keys to values, filled in two steps."""

    def register_key(self, key: int, intermediate: int) -> None: ...
    def register_value(self, intermediate: int, value: Buffer) -> bool: ...
    def lookup(self, key: int) -> bytes | None: ...
    def __len__(self) -> int: ...

@final
class Client:
    def __new__(
        cls, addr: str | None = None, token: str | None = None, memory_limit: int = 0
    ) -> Self: ...
    def get(self, key: _KeyLike) -> bytes | None: ...
    def view(self, key: _KeyLike) -> memoryview | None: ...
    def put(
        self,
        key: _KeyLike,
        value: _Value,
        wait: bool = True,
        *,
        notes: Mapping[str, str] | None = None,
        replaces: int | None = None,
    ) -> EntryInfo: ...
    def remove(self, key: _KeyLike) -> bool: ...
    def pin(self, key: _KeyLike) -> bool: ...
    def unpin(self, key: _KeyLike) -> bool: ...
    def get_or_compile(
        self, key: _KeyLike, compile: Callable[[], _Value], timeout: float | None = 3600
    ) -> bytes: ...
    def get_or_compile_all(
        self, compiles: Mapping[_K, Callable[[], _Value]], timeout: float | None = 3600
    ) -> dict[_K, bytes]: ...
    def lookup(self, proto_key: str, target: _Target = "main") -> Program | None: ...
    def lookup_uid(self, uid: int, index: int, target: _Target = "main") -> Program | None: ...
    @property
    def fingerprints(self) -> Fingerprints: ...
    def barrier(
        self,
        name: str,
        *,
        rank: int | None = None,
        size: int,
        timeout: float | None = None,
        warn_after: float | None = 30,
    ) -> None: ...
    def rendezvous(
        self,
        name: str,
        fn: Callable[[list[bytes]], Buffer],
        *,
        rank: int | None = None,
        size: int,
        value: Buffer = b"",
        timeout: float | None = None,
        warn_after: float | None = 30,
    ) -> bytes: ...
    def agree(
        self,
        name: str,
        *,
        rank: int | None = None,
        size: int,
        value: Buffer,
        timeout: float | None = None,
        warn_after: float | None = 30,
    ) -> None: ...
    def impatient(self) -> Client:
        """The same client, but failing at once while its node or the quorum is known to be away."""
    def find(self, key: _KeyLike) -> Found | None: ...
    def claim(
        self,
        key: _KeyLike,
        *,
        wait: bool = True,
        timeout: float | None = 3600,
        on_wait: Callable[[str], None] | None = None,
    ) -> Found | Lease | Declined:
        """The value, a lease, or neither. `on_wait` is told each holder that is waited for."""
    def report(self, problem: str) -> None:
        """Tells the node why this worker cannot use the cache."""

@final
class PluginLine:
    """The JAX plugin's own calls. Its reports of misses never raise if the cache is in trouble."""

    def __new__(cls, client: Client, job: str) -> Self: ...
    @staticmethod
    def sketch(parts: dict[str, str], types: list[str], module: str) -> bytes:
        """A program's packed sketch, from its key's parts, its arguments and its text."""
    @property
    def counting_client(self) -> Client:
        """The client itself, but impatient and with the job's name."""
    def expect(self, job: str) -> None:
        """Says that the job is starting, without waiting for the node."""
    def expected(self, job: str) -> list[str]:
        """The same, but it waits for the keys that the job is likely to ask for."""
    def peek(self, key: str) -> Found | None:
        """The entry, if the node on this host has it at hand. That counts as no hit or miss."""
    def report_program(self, figures: Figures, function: str, compiled: bool) -> None: ...
    def report_trace(
        self, figures: Figures, function: str, fate: str, reason: str, seconds: float
    ) -> None: ...
    def remove_prefix(self, prefix: str) -> int: ...
    def report_use(self, key: str, compiled: bool) -> None: ...
    @property
    def client(self) -> Client:
        """A client whose leases are watched, and whose misses count only through `report_miss`."""
    def glance(self, keys: list[str], note: str) -> tuple[bool, list[str], bool]:
        """The fields of a `GlanceResponse`."""
    @staticmethod
    def client_without_a_node() -> Client:
        """A client whose calls all fail at once."""
    @property
    def has_a_node(self) -> bool: ...
    @staticmethod
    def digest(executable: bytes) -> bytes: ...
    def why_blocked(self, digest: bytes) -> str | None: ...
    def is_awaited(self, lease: Lease) -> bool:
        """Whether another worker has waited for a lease that `client` got."""
    def report_limited(self, problem: str) -> None:
        """Unlike the other reports, this raises if the node does not answer."""
    def report_miss(self, report: Report) -> None: ...
    def report_turned_off(self, by: str) -> None: ...
    def explain_miss(self, report: Report) -> str | None:
        """Reports the miss, and waits up to a second for its reasons."""
    def flush(self) -> None:
        """Waits up to a second for the reports that are still to be sent."""

@final
class Bundle:
    """What cannot be read raises `OSError`."""

    def __new__(cls, path: str) -> Self: ...
    def has(self, key: str) -> bool: ...
    def find(self, key: str) -> tuple[Found, bytes] | None:
        """The entry, and the digest that it has been checked by."""
    def notes_near(self, key: str, note: str) -> list[str]:
        """The values that a note has among the other entries of the key's function."""
    def expected(self, job: str) -> list[str]: ...
    @property
    def has_blocks(self) -> bool: ...
    def why_blocked(self, digest: bytes) -> str | None: ...
    def explain(self, report: Report, job: str) -> tuple[str, bool]:
        """The reasons for a miss, and whether they come of a comparison with an entry."""
