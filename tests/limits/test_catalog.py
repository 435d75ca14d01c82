"""The catalog at its 256 MiB: what is forgotten to make room, and what if nothing can be."""

import itertools

import pytest

from harness import MIB, in_parallel
from tpucache import ResourceExhausted

CATALOG_BYTES = 256 * MIB
NOTES = {"filler": "x" * 65_000}
TOO_MANY = CATALOG_BYTES // 65_000 + 50


@pytest.fixture
def node(capped):
    return capped(memory=3 * CATALOG_BYTES)[0]


def fill(add):
    """Call `add` with one number after another until it is refused. Returns the refusal's words."""
    numbers = itertools.count()

    def until_refused(_):
        with pytest.raises(ResourceExhausted) as refusal:
            for number in itertools.takewhile(lambda number: number < 300_000, numbers):
                add(number)
        return str(refusal.value)

    return in_parallel(until_refused, range(32))[0]


def test_a_full_catalog_forgets_old_entries_but_no_pinned_one_and_no_fingerprint(node):
    cache = node.client()
    cache.fingerprints.register_key(1, 2)
    cache.fingerprints.register_value(2, b"the oldest thing in the catalog")
    cache.put("pinned", b"")
    cache.pin("pinned")
    cache.put("oldest", b"")

    in_parallel(lambda number: cache.put(f"{number}", b"", notes=NOTES), range(TOO_MANY), 8)
    cache.put("newest", b"")

    assert 0.9 * TOO_MANY < node.status()["entries"] < TOO_MANY
    assert [cache.get(key) for key in ("pinned", "oldest", "newest")] == [b"", None, b""]
    assert cache.fingerprints.lookup(1) == b"the oldest thing in the catalog"


@pytest.mark.heavy
def test_a_catalog_full_of_pinned_entries_refuses_more_until_one_is_unpinned(node):
    cache, pinned = node.client(), []

    def add(number):
        assert number < 2 * TOO_MANY, "puts are still taken"
        cache.put(f"{number}", b"", notes=NOTES)
        if cache.pin(f"{number}"):
            pinned.append(f"{number}")

    assert str(CATALOG_BYTES) in fill(add)

    assert 0.9 * TOO_MANY < len(pinned) < TOO_MANY
    assert all(cache.get(key) == b"" for key in pinned)
    cache.unpin(pinned[0])
    assert cache.put("one more", b"", notes=NOTES).created
    assert cache.get("one more") == b""


@pytest.mark.heavy
@pytest.mark.timeout(1800)
def test_a_catalog_full_of_fingerprints_refuses_more_and_forgets_none(node):
    table, registered = node.client().fingerprints, []

    def value(number):
        return number.to_bytes(8) * 128

    def add(number):
        table.register_key(number, number)
        assert table.register_value(number, value(number))
        registered.append(number)

    assert str(CATALOG_BYTES) in fill(add)

    with pytest.raises(ResourceExhausted, match=str(CATALOG_BYTES)):
        node.client().put("key", b"value")
    assert node.client().get_or_compile("key", lambda: b"compiled") == b"compiled"
    assert len(table) == len(registered) > 0.8 * CATALOG_BYTES / 1024
    assert all(table.lookup(number) == value(number) for number in registered)
