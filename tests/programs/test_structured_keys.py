"""Keys with guaranteed constants: two names for an entry, and a fingerprint made only at need."""

import pytest

from harness import in_parallel
from tpucache import InvalidArgument, Key


class Constants:
    """A lazy fingerprint that counts how often it is asked for."""

    def __init__(self, fingerprint):
        self.fingerprint = fingerprint
        self.hashed = 0

    def __call__(self):
        self.hashed += 1
        return self.fingerprint


def never():
    pytest.fail("this should not have been called")


CALLS = {
    "get": lambda cache, key: cache.get(key) == b"program",
    "view": lambda cache, key: cache.view(key) == b"program",
    "get_or_compile": lambda cache, key: cache.get_or_compile(key, never) == b"program",
    "get_or_compile_all": lambda cache, key: (
        cache.get_or_compile_all({key: never}) == {key: b"program"}
    ),
    "put": lambda cache, key: not cache.put(key, b"other").created,
    "remove": lambda cache, key: cache.remove(key),
}


@pytest.mark.parametrize("finds", CALLS.values(), ids=CALLS)
def test_constants_are_hashed_only_when_the_session_misses(cluster, finds):
    writer, reader = (node.client() for node in cluster.start(2))
    same_session, new_session = Constants("weights"), Constants("weights")

    writer.put(Key("first", "session", "weights"), b"program")
    assert finds(reader, Key("first", "session", same_session))
    writer.put(Key("second", "session", "weights"), b"program")
    assert finds(reader, Key("second", "new session", new_session))

    assert (same_session.hashed, new_session.hashed) == (0, 1)


def test_a_compile_hashes_once_and_files_the_entry_under_both_names(node):
    constants = Constants("weights")

    node.client().get_or_compile(Key("model", "session", constants), lambda: b"program")

    assert constants.hashed == 1
    assert node.client().get(Key("model", "session", never)) == b"program"
    assert node.client().get(Key("model", "new session", "weights")) == b"program"
    assert node.client().get(Key("model", "new session", "other weights")) is None
    assert node.client().get("model") is None


def test_within_a_session_the_first_constants_win(node):
    cache = node.client()
    first = cache.put(Key("model", "session", "weights"), b"first")

    second = cache.put(Key("model", "session", "changed weights"), b"second")

    assert (second.created, second.uid) == (False, first.uid)
    assert cache.get(Key("model", "session", "changed weights")) == b"first"
    assert cache.get(Key("model", "new session", "changed weights")) is None


def test_a_new_session_gets_the_old_proto_keys_and_its_client_remembers(node):
    first = node.client().put(Key("model", "session", "weights"), b"first")
    cache, constants = node.client(), Constants("weights")

    for _ in range(3):
        assert cache.get(Key("model", "new session", constants)) == b"first"
    again = cache.put(Key("model", "new session", constants), b"second")

    assert constants.hashed == 1
    assert again.uid == first.uid
    assert again.proto_keys == first.proto_keys == ["model|session|weights:0"]


def test_sessions_with_the_same_constants_compile_once(trio):
    compilers = []

    def ask(number):
        def compile():
            compilers.append(number)
            return b"by %d" % number

        key = Key("model", f"session {number}", lambda: "weights")
        return trio[number % 3].client().get_or_compile(key, compile)

    values = in_parallel(ask, range(9))

    assert len(compilers) == 1
    assert set(values) == {b"by %d" % compilers[0]}


def test_a_removal_by_either_name_removes_both(node):
    names = [Key("model", "session", "unknown"), Key("model", "unknown", "weights")]
    for name in names:
        assert node.client().put(Key("model", "session", "weights"), b"program").created

        assert node.client().remove(name)

        assert [node.client().get(each) for each in names] == [None, None]


def test_session_id_and_debug_string_are_kept_but_are_no_part_of_identity(node):
    cache = node.client()
    cache.put(Key("model", session_id=8675309, debug_string="the decoder"), b"program")

    assert cache.get(Key("model", session_id=1, debug_string="else")) == b"program"
    assert cache.get("model") == b"program"
    assert {"8675309", "the decoder"} <= set(cache.find("model").notes.values())


def test_keys_whose_parts_would_run_together_never_collide(node):
    cache = node.client()
    keys = [
        *("a|b|c", r"a\|b\|c", "a", "a:0", "a|b", "a\\"),
        *(Key("a", "b", "c"), Key("a", "c", "b"), Key("a|b", "c", "d"), Key("a", "b|c", "d")),
        *(Key("a\\", "b", "e"), Key("a", "x", "c|d"), Key("a", "y:0", "z:1")),
    ]

    stored = [cache.put(key, b"%d" % number) for number, key in enumerate(keys)]

    for number, (key, info) in enumerate(zip(keys, stored, strict=True)):
        assert cache.get(key) == cache.lookup(info.proto_keys[0]).executable == b"%d" % number


def test_a_fingerprint_function_that_fails_stores_nothing(node):
    with pytest.raises(ZeroDivisionError):
        node.client().put(Key("model", "session", lambda: 1 / 0), b"program")
    with pytest.raises(InvalidArgument, match="4096"):
        node.client().put(Key("model", "session", lambda: "f" * 4097), b"program")

    assert node.keys() == []
