"""The rules on deadlines and availability tell a fault of the cache from load on the machine."""

import math

from chaos.schedule import Kind
from chaos.tests.stories import UNKNOWN


def test_no_fault_excuses_a_late_answer(story):
    story.fault(0, 30, Kind.FREEZE, "n1")
    story.get(1, None, took=9.9, **UNKNOWN)
    story.is_sound()
    story.breaks("deadlines", story.get(1, None, took=10.1, **UNKNOWN))


def test_a_stall_excuses_its_own_length_and_its_own_process_only(story):
    late = story.get(0, None, took=13)
    story.stall(1, 3, "client")
    story.stall(4, 9, "another client")
    story.breaks("deadlines", late)
    story.stall(10, 11.5, "run")
    story.is_sound()


def test_a_call_that_never_returns_counts_until_its_client_is_killed(story):
    hung = story.get(0, None, took=math.inf, outcome="cut off")
    story.get(60, None)
    story.breaks("deadlines", hung)
    hung.end = math.inf
    story.fault(5, 5, Kind.KILL_CLIENT, "client")
    story.is_sound()


def test_the_wait_before_a_compile_and_the_wait_after_it_each_have_a_deadline(story):
    def compile(key, before, after):
        call = story.compile(0, "a", "b", took=before + 60 + after, key=key)
        call.result["value"] = "a"
        return story.callback(call, after=before, took=60)

    compile("in time", before=14, after=9)
    story.is_sound()
    late = [compile("late start", before=16, after=0), compile("late end", before=0, after=11)]
    assert [violation.call for violation in story.report().findings["deadlines"].violations] == late


def test_a_meeting_keeps_its_timeout_unless_something_is_at_fault(story):
    story.breaks("deadlines", story.meet(0, "barrier", 0, took=5, outcome="RendezvousTimeout"))
    story.fault(0, 4, Kind.KILL, "n2")
    story.is_sound()


def test_a_failure_in_calm_is_caught(story):
    story.fault(0, 5, Kind.KILL, "n1")
    story.get(4, None, **UNKNOWN)
    story.is_sound()
    story.breaks("availability", story.get(7, None, **UNKNOWN))


def test_a_client_with_a_sound_node_and_a_quorum_must_be_served(story):
    story.fault(0, 9, Kind.KILL, "n1", spares_quorum=True)
    story.get(1, None, on="n1", **UNKNOWN)
    story.is_sound()
    story.breaks("availability", story.get(1, None, on="n1,n2", **UNKNOWN))


def test_a_local_hit_needs_no_other_node(story):
    story.put(0, "a", copies="n1,n2")
    story.fault(1, 9, Kind.PARTITION, "n2,n3")
    story.get(2, None, on="n3", **UNKNOWN)
    story.is_sound()
    story.breaks("availability", story.get(2, None, on="n2", **UNKNOWN))


def test_get_or_compile_never_fails_for_the_cache(story):
    story.fault(0, 5, Kind.KILL, "n1")
    story.breaks("availability", story.compile(1, "a", None, **UNKNOWN))


def test_an_error_that_the_call_does_not_have_is_caught(story):
    story.fault(0, 5, Kind.KILL, "n2")
    story.breaks("availability", story.meet(1, "barrier", 0, outcome="InvalidArgument"))
