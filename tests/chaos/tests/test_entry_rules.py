"""The rules on entries catch each planted bug, and accept the nearest history that is allowed."""

import pytest

from chaos.schedule import Kind
from chaos.tests.stories import UNKNOWN


def test_bytes_of_another_key_are_caught(story):
    story.put(0, "a", key="other")
    story.breaks("provenance", story.get(1, "a"))


def test_bytes_from_the_future_are_caught(story):
    story.put(2, "a")
    story.breaks("provenance", story.get(1, "a"))


def test_the_bytes_of_a_put_that_lost_are_caught(story):
    story.put(0, "a")
    story.put(1, "b", created=False, uid=ord("a"))
    story.breaks("provenance", story.get(2, "b"))


def test_a_put_in_doubt_may_appear_late_or_never(story):
    story.fault(0, 10, Kind.FREEZE, "n1")
    story.put(1, "a", **UNKNOWN)
    story.get(5, None, on="n2")
    story.is_sound()
    story.get(11, "a", on="n2")
    story.is_sound()


def test_a_finished_put_must_be_visible_from_every_node(story):
    story.put(0, "a")
    story.get(0.05, None, on="n5")
    story.is_sound()
    story.breaks("writes", story.get(0.11, None, on="n5"))


@pytest.mark.parametrize(
    "observe",
    [
        lambda story: story.put(1, "b"),
        lambda story: story.compile(1, "b", "b"),
        lambda story: story.remove(1, removed=False),
    ],
    ids=["put", "compile", "remove"],
)
def test_a_lost_write_is_seen_by_writers_too(story, observe):
    story.put(0, "a")
    story.breaks("writes", observe(story))


def test_a_write_that_was_overwritten_is_caught(story):
    story.put(0, "a")
    story.put(1, "b", outcome="cut off")
    story.breaks("writes", story.get(2, "b"))


def test_a_miss_is_excused_only_while_every_copy_is_out_of_reach(story):
    story.put(0, "a", copies="n1,n2")
    story.fault(1, 20, Kind.KILL, "n1")
    story.fault(1, 10, Kind.PARTITION, "n2")
    story.get(5, None, on="n3")
    story.is_sound()
    story.breaks("writes", story.get(15, None, on="n3"))


def test_a_write_may_be_replaced_while_it_is_out_of_reach(story):
    story.put(0, "a", copies="n1,n2")
    story.fault(1, 10, Kind.KILL, "n1,n2")
    story.put(5, "b", on="n3", copies="n3,n4")
    story.get(20, "b")
    story.is_sound()


def test_a_wipe_excuses_a_loss_unless_the_copy_had_been_restored(story):
    story.put(0, "a", copies="n1,n2")
    story.fault(1, 2, Kind.WIPE, "n1")
    story.fault(4, 5, Kind.WIPE, "n2")
    miss = story.get(10, None)
    story.is_sound()
    story.sighting(3, {"a": "n2,n3"})
    story.breaks("writes", miss)


def test_a_removal_in_doubt_excuses_the_loss_of_earlier_writes_only(story):
    story.put(0, "a")
    story.fault(1, 10, Kind.FREEZE, "n3")
    story.remove(2, on="n3", **UNKNOWN)
    story.get(9, None)
    story.put(20, "b")
    story.is_sound()
    story.breaks("writes", story.get(21, None))


def test_a_durable_put_on_one_disk_is_caught(story):
    story.breaks("copies", story.put(0, "a", copies="n1"))


def test_a_put_that_does_not_wait_although_it_was_asked_to_is_caught(story):
    put = story.put(0, "a", wait=False, copies="n1")
    story.is_sound()
    put.args["wait"] = True
    story.breaks("copies", put)


def test_a_copy_that_is_never_restored_is_caught(story):
    put = story.put(0, "a", copies="n1,n2")
    story.fault(1, 10, Kind.WIPE, "n1")
    story.sighting(12, {"a": "n2"})
    story.is_sound()
    story.sighting(20, {"a": "n2"})
    story.breaks("copies", put)


def test_a_removed_entry_may_be_served_only_until_the_node_can_have_heard(story):
    story.put(0, "a")
    story.fault(1, 30, Kind.PARTITION, "n2")
    story.remove(2)
    story.get(29, "a", on="n2")
    story.is_sound()
    story.breaks("removals", story.get(35, "a", on="n2"))


def test_the_node_that_removed_an_entry_never_serves_it_again(story):
    story.put(0, "a")
    story.remove(1, on="n1")
    story.get(1.2, "a", on="n2")
    story.is_sound()
    story.breaks("removals", story.get(1.2, "a", on="n1"))


def test_a_put_cannot_lose_to_a_removed_entry(story):
    story.put(0, "a")
    story.remove(1)
    story.breaks("removals", story.put(1.2, "b", created=False, uid=ord("a"), on="n2"))


def test_a_replaced_entry_does_not_return_with_its_holders(story):
    story.put(0, "a", copies="n1,n2")
    story.fault(1, 10, Kind.KILL, "n1,n2")
    story.put(5, "b", on="n3", copies="n3,n4")
    story.breaks("removals", story.get(20, "a"))


def test_a_uid_with_two_values_is_caught(story):
    story.put(0, "a", uid=7)
    story.remove(1)
    story.is_sound()
    story.breaks("uids", story.put(2, "b", uid=7))


def test_a_uid_under_two_keys_is_caught(story):
    story.put(0, "a", uid=7)
    story.breaks("uids", story.put(1, "b", uid=7, created=False, key="other"))


def test_a_put_that_acted_twice_is_caught(story):
    story.put(0, "a", uid=7)
    story.find(1, "a", uid=7)
    story.is_sound()
    story.breaks("uids", story.find(2, "a", uid=8))


def test_a_second_compile_is_caught_unless_the_first_compiler_was_killed(story):
    story.compile(0, "a", "a", took=1)
    story.compile(0.2, "b", "a", took=1)
    story.is_sound()
    story.breaks("compiles", story.callback(story.compile(0.4, "c", "a", took=1)))
    story.fault(0.3, 0.3, Kind.KILL_CLIENT, "another")
    story.is_sound()
