"""Nothing is taken on the store's word: a damaged object is a miss, and a put mends it."""

from bucket.backed import await_followed, destroy, found, leave_behind
from bucket.stores import blob_name, record_name
from harness import MIB, in_parallel, program

SOUND = program("sound", MIB)


def flip(contents, at):
    return contents[:at] + bytes([contents[at] ^ 1]) + contents[at + 1 :]


# Each takes an object's contents and those of a sound one of its kind. None deletes it.
DAMAGE = {
    "first byte altered": lambda contents, _: flip(contents, 0),
    "middle altered": lambda contents, _: flip(contents, len(contents) // 2),
    "end altered": lambda contents, _: flip(contents, len(contents) - 1),
    "cut in half": lambda contents, _: contents[: len(contents) // 2],
    "last byte lost": lambda contents, _: contents[:-1],
    "emptied": lambda *_: b"",
    "garbage": lambda contents, _: program("garbage", len(contents)),
    "absurd lengths": lambda contents, _: b"\xff" * len(contents),
    "another's": lambda _, sound: sound,
    "deleted": lambda *_: None,
}
VALUES = {key: program(key, MIB) for key in DAMAGE}


def damage(store, name_of):
    sound = store.read(name_of("sound", SOUND))
    for key, value in VALUES.items():
        name = name_of(key, value)
        contents = DAMAGE[key](store.read(name), sound)
        store.delete(name) if contents is None else store.write(name, contents)


def check_missed_and_mended(cluster, store):
    nodes = found(cluster, store, count=2)

    for node in nodes:
        assert in_parallel(node.client().get, VALUES) == [None] * len(VALUES)
        assert node.client().get("sound") == SOUND
        assert [file.read_bytes() for file in node.blob_files()] == [SOUND]

    for key, value in VALUES.items():
        assert nodes[1].client().put(key, value).created, key
    await_followed(nodes[0])
    destroy(cluster)
    cache = found(cluster, store)[0].client()
    assert [key for key, value in VALUES.items() if cache.get(key) != value] == []


def test_a_damaged_blob_is_never_served(cluster, store):
    leave_behind(cluster, store, VALUES | {"sound": SOUND})

    damage(store, lambda _, value: blob_name(value))

    check_missed_and_mended(cluster, store)


def test_a_damaged_record_is_never_believed(cluster, store):
    leave_behind(cluster, store, VALUES | {"sound": SOUND})

    damage(store, lambda key, _: record_name(key))

    check_missed_and_mended(cluster, store)


def test_no_altered_byte_of_a_fingerprint_object_changes_a_value(cluster, folder):
    (node,) = found(cluster, folder)
    table, value = node.client().fingerprints, program("fingerprint", 32)
    table.register_key(1, 2)
    table.register_value(2, value)
    await_followed(node)
    destroy(cluster)
    for name in folder.names("fingerprints"):
        contents = folder.read(name)
        for at in range(len(contents)):
            folder.write(f"fingerprints/0-{name.rpartition('/')[2]}-{at}", flip(contents, at))

    table = found(cluster, folder)[0].client().fingerprints

    assert (table.lookup(1), len(table)) == (value, 1)


def test_objects_that_are_not_the_caches_are_passed_over_and_left_alone(cluster, store):
    leave_behind(cluster, store, {"sound": SOUND})
    folders = ("blobs", "entries", "fingerprints", "other")
    strangers = {f"{folder}/notes.txt" for folder in folders}
    for name in strangers:
        store.write(name, b"somebody's notes")

    (node,) = found(cluster, store)

    assert node.client().get("sound") == SOUND
    assert len(node.client().fingerprints) == 0
    node.cli("rm", "--prefix", "s")
    await_followed(node)
    assert store.names() == strangers
