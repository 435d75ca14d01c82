"""Where the second copy of a blob goes, and how it is restored."""

from harness import MIB, holders, keeps, program, wait_until

VALUES = {key: program(key) for key in map(str, range(8))}


def put_all(node):
    assert all(node.client().put(key, value).durable for key, value in VALUES.items())


def test_the_second_copy_goes_to_another_failure_domain(cluster):
    writer = cluster.add("--failure-domain", "slice-a")
    cluster.start(2, "--failure-domain", "slice-a", "--stable")
    (elsewhere,) = cluster.start(1, "--failure-domain", "slice-b")

    put_all(writer)

    for value in VALUES.values():
        assert holders(cluster.nodes, value) == [writer, elsewhere]


def test_the_second_copy_goes_to_a_stable_node_by_choice(cluster):
    writer, *_ = cluster.start(3)
    (stable,) = cluster.start(1, "--stable")

    put_all(writer)

    for value in VALUES.values():
        assert holders(cluster.nodes, value) == [writer, stable]


def test_puts_that_do_not_wait_get_their_second_copy_too(trio):
    cache = trio[1].client()

    cache.put("put", program("put"), wait=False)
    cache.get_or_compile("compiled", lambda: program("compiled"))
    trio[1].cli("put", "--no-wait", "command", "-", stdin=program("command"))

    for key in ["put", "compiled", "command"]:
        wait_until(lambda k=key: len(holders(trio, program(k))) == 2, f"{key} has two copies")


def test_what_was_put_on_a_lone_node_is_copied_when_another_joins(cluster, node):
    node.client().put("step", program("step"))

    joiner = cluster.add()

    wait_until(lambda: holders([joiner], program("step")), "the joiner has a copy")


def test_a_lost_copy_is_restored(cluster, trio):
    writer = trio[0]
    put_all(writer)

    writer.kill()

    wait_until(
        lambda: all(len(holders(cluster.running, value)) == 2 for value in VALUES.values()),
        "both survivors hold everything",
    )


def test_a_repair_evicts_nothing_that_is_worth_more(cluster, node):
    large, small = program("large", 3 * MIB), program("small", 2 * MIB)
    cramped = cluster.start(1, "--capacity", "4MiB")[0]
    cramped.client().put("small", small)
    cramped.kill()
    node.client().put("large", large, wait=False)

    cramped.start()
    cluster.settle()

    keeps(lambda: holders([cramped], small), "the cramped node keeps its blob", seconds=4)
    assert holders(cluster.nodes, large) == [node]


def test_an_entry_whose_holders_are_gone_is_a_miss_until_it_is_put_again(cluster):
    voters = cluster.start(3, "--capacity", "1MiB", "--stable")
    doomed = cluster.start(2)
    value = program("step", 2 * MIB)
    old = doomed[0].client().put("step", value)
    assert holders(cluster.nodes, value) == doomed
    for node in doomed:
        node.kill()

    cache = voters[1].client()
    assert cache.get("step") is None
    new = cache.put("step", b"compiled again")
    assert new.created and new.uid != old.uid

    returned = doomed[0].start()
    wait_until(lambda: returned.client().get("step") == b"compiled again", "it has the new value")
    wait_until(lambda: not holders([returned], value), "the old blob is deleted")
