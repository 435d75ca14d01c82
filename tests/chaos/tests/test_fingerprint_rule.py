"""The rule on fingerprints accepts every order that the calls allow, and no other."""

import itertools

import pytest

from chaos.client.workload import FAMILY
from chaos.schedule import Kind
from chaos.tests.stories import UNKNOWN


@pytest.fixture
def paired(story):
    """Key 1 has the value "a", and key 2 waits for one under the intermediate 20."""
    story.register_key(0, 1, 10)
    story.register_key(0, 2, 20)
    story.register_value(1, 10, "a")
    story.fingerprint(2, 1, "a")
    story.count(2, 1)
    story.is_sound()
    return story


BUGS = {
    "a changed value": lambda story: story.fingerprint(3, 1, "b"),
    "two keys with one value": lambda story: story.fingerprint(3, 2, "a"),
    "a pair that nobody made": lambda story: story.fingerprint(3, 2, "b"),
    "a lost pair": lambda story: story.fingerprint(3, 1, None),
    "a key paired twice": lambda story: story.register_value(3, 10, "b"),
    "a value paired twice": lambda story: story.register_value(3, 20, "a"),
    "an unknown intermediate paired": lambda story: story.register_value(3, 30, "b"),
    "a lost intermediate": lambda story: story.register_value(3, 20, "b", paired=False),
    "too low a count": lambda story: story.count(3, 0),
    "too high a count": lambda story: story.count(3, 2),
}


@pytest.mark.parametrize("bug", BUGS)
def test_it_catches(paired, bug):
    paired.breaks("fingerprints", BUGS[bug](paired))


@pytest.mark.parametrize("winner", [1, 2])
def test_either_of_two_simultaneous_keys_may_win_an_intermediate(story, winner):
    story.register_key(0, 1, 10)
    story.register_key(0.05, 2, 10)
    story.register_value(1, 10, "a")
    story.fingerprint(2, winner, "a")
    story.fingerprint(2, 3 - winner, None)
    story.is_sound()


def test_a_later_key_cannot_take_an_intermediate_over(story):
    story.register_key(0, 1, 10)
    story.register_key(0.5, 2, 10)
    story.register_value(1, 10, "a")
    story.breaks("fingerprints", story.fingerprint(2, 2, "a"))


@pytest.mark.parametrize("value", ["b", None])
def test_a_call_in_doubt_may_have_acted_or_not(paired, value):
    paired.fault(3, 10, Kind.KILL, "n1")
    paired.register_value(3, 20, "b", **UNKNOWN)
    paired.fingerprint(5, 2, None)
    paired.fingerprint(20, 2, value)
    paired.is_sound()


def test_a_family_full_of_calls_in_doubt_is_still_judged(story):
    story.fault(0, 10, Kind.KILL, "n1")
    for first, second in itertools.product(range(FAMILY), repeat=2):
        story.register_key(1, first, second, **UNKNOWN)
        story.register_value(1, first, str(second), **UNKNOWN)
    story.fingerprint(20, 0, "1")
    story.breaks("fingerprints", story.fingerprint(21, 1, "never registered"))
