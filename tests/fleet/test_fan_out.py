"""Hosts that pass a blob on over full links. `FanOut` checks the bytes that each one gets."""

import pytest

from harness import MIB, program
from harness.fan_out import FanOut, host_of

# The links are full for over three seconds, which is longer than any node waits for its leader.
MEGABITS = 20
VALUE = program("step", 8 * MIB)


@pytest.fixture
def hosts(cluster):
    return FanOut(cluster, 5, MEGABITS)


@pytest.mark.system
@pytest.mark.parametrize("ask", [FanOut.fetch, FanOut.wait_on_lease])
def test_hosts_get_a_blob_from_each_other_and_full_links_cause_no_election(hosts, ask):
    ask(hosts, VALUE)

    _, sent = host_of(hosts.origin).traffic()
    assert len(VALUE) < sent < 3 * len(VALUE)
    assert hosts.elections == 0


@pytest.mark.system
@pytest.mark.parametrize("fault", ["crash", "vanish"])
def test_a_fan_out_finishes_when_a_forwarding_host_dies(hosts, fault):
    hosts.fetch_despite(getattr(hosts, fault), VALUE)

    assert hosts.elections == 0


@pytest.mark.system
def test_a_forwarding_host_that_crawls_is_left_behind(hosts):
    crawlers = []

    def crawl(node):
        crawlers.append(host_of(node))
        return hosts.crawl(node)

    hosts.fetch_despite(crawl, VALUE)

    _, sent = crawlers[0].traffic()
    assert sent < 0.9 * len(VALUE)
    assert hosts.elections == 0


def test_the_count_of_elections_shows_the_death_of_a_leader(cluster, trio):
    before = cluster.elections()
    trio[0].kill()
    cluster.leader()

    assert cluster.elections() > before
