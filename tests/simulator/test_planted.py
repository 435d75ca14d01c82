"""`make planted` builds for minutes, so this only sees that its edits still fit the source."""

from simulator.planted import PLANTS, planted_sources


def test_every_fault_can_be_planted():
    planted = "".join(planted_sources().values())

    assert all(f'Ok("{number}")' in planted for number in range(len(PLANTS)))
