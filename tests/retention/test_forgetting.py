"""An entry leaves the catalog once nobody holds it, but not while its holder may yet be back."""

from harness import MIB, holders, keeps, program, wait_until
from tpucache import Entry, Program

# Longer than the leader takes to forget an entry whose blobs are gone.
A_WHILE = 6
LONELY = program("lonely", 2 * MIB)


def with_one_large_node(cluster, *flags):
    """Three voters that have no room for `LONELY`, and a mirror that alone holds it."""
    cluster.start(3, "--capacity", "1MiB", "--stable", *flags)
    (holder,) = cluster.start(1, *flags)
    holder.client().put("lonely", LONELY)
    assert holders(cluster.nodes, LONELY) == [holder]
    return cluster.leader(), holder


def test_entries_that_are_evicted_everywhere_leave_the_catalog(cluster):
    nodes = cluster.start(2, "--capacity", "4MiB")
    values = {f"{number:02}": program(f"{number}", MIB) for number in range(16)}
    for key, value in values.items():
        nodes[0].client().put(key, value)

    def held():
        return [key for key, value in values.items() if holders(nodes, value)]

    wait_until(lambda: nodes[1].keys() == held(), "just the entries that are held are listed")

    assert 4 <= len(held()) <= 8
    forgotten = min(values.keys() - set(nodes[1].keys()))
    assert nodes[1].client().put(forgotten, b"again").created


def test_an_entry_that_has_lost_one_program_goes_with_all_the_others(cluster):
    node = cluster.add("--capacity", "3MiB")
    cache, cores = node.client(), [program(f"core {core}", MIB) for core in range(2)]
    cache.put("step", Entry([Program(executable) for executable in cores]))
    cache.lookup("step:1")

    cache.put("newer", LONELY)

    wait_until(lambda: node.keys() == ["newer"], "the broken entry is forgotten")
    wait_until(lambda: len(node.blob_files()) == 1, "its other program is deleted")


def test_an_entry_stays_while_its_holder_is_away_even_under_a_new_leader(cluster):
    leader, holder = with_one_large_node(cluster)
    uids = leader.uids()

    holder.kill()
    keeps(lambda: leader.uids() == uids, "the entry stays", A_WHILE)
    assert leader.client().get("lonely") is None
    leader.kill()
    successor = cluster.leader()
    keeps(lambda: successor.uids() == uids, "the entry stays", A_WHILE + 3)
    holder.start()

    wait_until(lambda: successor.client().get("lonely") == LONELY, "it is served again")


def test_an_entry_goes_when_its_holder_is_forgotten_unless_it_is_pinned(cluster):
    leader, holder = with_one_large_node(cluster, "--forget-after", "2s")
    pinned = program("pinned", 2 * MIB)
    holder.client().put("pinned", pinned)
    holder.client().pin("pinned")
    leader.client().put("held by others", b"value")

    holder.kill()

    wait_until(lambda: not leader.keys("lonely"), "the entry is forgotten")
    assert leader.keys() == ["held by others", "pinned"]
    holder.start()
    wait_until(lambda: leader.client().get("pinned") == pinned, "the pinned one is served again")
    wait_until(lambda: not holders([holder], LONELY), "the forgotten one's file is deleted")


def test_an_entry_goes_when_its_holder_comes_back_empty(cluster):
    leader, holder = with_one_large_node(cluster)

    cluster.replace(holder)

    wait_until(lambda: leader.keys() == [], "the entry is forgotten")
