"""No error or step in one machine's clock expires anything early."""

import pytest

from bucket.backed import await_followed
from bucket.stores import Folder
from harness import DAY, Clock, keeps, wait_until

pytestmark = pytest.mark.system

KEYS = sorted(map(str, range(30)))


def fill(node):
    for key in KEYS:
        node.client().put(key, key.encode())


def test_a_voter_whose_clock_is_40_days_ahead_takes_the_lead(cluster):
    store = Folder(cluster.directory / "store")
    nodes = [cluster.define("--object-store", store.url) for _ in range(3)]
    Clock(wrong := nodes[2]).set(40 * DAY)
    for node in nodes:
        node.start()
    fill(cluster.settle())
    await_followed(nodes[0])

    while (leader := cluster.settle()) is not wrong:
        leader.kill()
        cluster.leader()
        leader.start()

    keeps(lambda: wrong.keys() == KEYS, "all entries are there", seconds=8)
    assert len(store.names("entries")) == len(KEYS)
    for node in nodes:
        assert f"{wrong.name}'s clock is 40d ahead" in node.cli("doctor", expect=None).text


@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
@pytest.mark.parametrize("steps", [[40], [-40, 0]], ids=["forward", "back and right again"])
def test_the_leaders_clock_steps(cluster, steps, stopped):
    clock = Clock(node := cluster.define())
    clock.set(steps[0] * DAY if len(steps) > 1 else 0)
    fill(node.start())

    if stopped:
        node.stop()
    clock.set(steps[-1] * DAY)
    if stopped:
        node.start()

    keeps(lambda: node.keys() == KEYS, "all entries are there", seconds=5)


def test_entries_still_expire_after_a_step_back(cluster):
    clock = Clock(node := cluster.define("--time-to-live", "4s"))
    fill(node.start())

    clock.set(-40 * DAY)

    wait_until(lambda: node.keys() == [], "all entries have expired")
