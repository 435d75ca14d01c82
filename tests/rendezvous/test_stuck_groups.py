"""A group that does not gather says who is missing, and a timeout never splits it."""

import random
import time

import pytest

from harness import in_parallel, wait_until
from rendezvous.members import await_ranks, errors, member, results
from tpucache import RendezvousTimeout


def assert_explains(text, nodes):
    """Of four ranks, 0 came through the first node and 2 through the second."""
    assert "missing ranks 1, 3" in text
    assert f"rank 0 on {nodes[0].name}" in text
    assert f"rank 2 on {nodes[1].name}" in text


def test_the_warning_and_the_status_name_the_missing_ranks_and_the_nodes(trio, caplog):
    def barrier(node, rank, **options):
        return member(node.client().barrier, "start", rank=rank, size=4, **options)

    members = [barrier(trio[0], 0)]
    await_ranks(trio[2], 0)
    members.append(barrier(trio[1], 2, warn_after=0.5))

    wait_until(lambda: "missing" in caplog.text, "the waiter warns")
    assert_explains(caplog.text, trio)
    assert_explains(trio[2].cli("status").text, trio)
    (group,) = trio[2].status()["groups"]
    assert (group["name"], group["size"], group["missing_ranks"]) == ("start", 4, [1, 3])
    results([*members, barrier(trio[2], 1), barrier(trio[2], 3)])
    assert trio[2].status()["groups"] == []


@pytest.mark.parametrize("meeting", ["barrier", "rendezvous", "agree"])
def test_every_member_that_times_out_blames_only_those_who_never_came(trio, meeting):
    extra = {"barrier": {}, "rendezvous": {"fn": b"".join}, "agree": {"value": b""}}[meeting]
    start = time.monotonic()

    members = [
        member(getattr(node.client(), meeting), "start", rank=rank, size=4, timeout=1, **extra)
        for node, rank in zip(trio, (0, 2), strict=False)
    ]

    for error in errors(members):
        assert isinstance(error, RendezvousTimeout)
        assert error.missing_ranks == [1, 3]
        assert_explains(str(error), trio)
    assert time.monotonic() - start >= 1
    assert trio[2].status()["groups"] == []


def test_the_largest_group_is_explained_in_a_line(node):
    with pytest.raises(RendezvousTimeout, match="missing ranks 1-65535") as timeout:
        node.client().barrier("everyone", rank=0, size=65_536, timeout=0.2)

    assert timeout.value.missing_ranks == list(range(1, 65_536))


def test_the_command_warns_then_fails_with_the_same_explanation(trio):
    member(trio[0].client().barrier, "start", rank=0, size=4)
    await_ranks(trio[0], 0)

    outcome = trio[1].cli(
        *("barrier", "start", "--rank", 2, "--size", 4),
        *("--warn-after", "200ms", "--timeout", "1s"),
        expect=3,
    )

    warning, error = [line for line in outcome.stderr.splitlines() if "missing" in line][-2:]
    assert_explains(warning, trio)
    assert_explains(error, trio)
    assert "timed out" in error


def test_the_command_refuses_a_rank_out_of_range(node):
    outcome = node.cli("barrier", "start", "--rank", 2, "--size", 2, expect=None)

    assert outcome.code > 1
    assert "out of range" in outcome.stderr


def test_a_groups_name_cannot_drive_the_terminal(node):
    member(node.client().barrier, "\x1b[2Jstart", rank=0, size=2)
    await_ranks(node, 0)

    shown = node.cli("status").text

    assert "start" in shown
    assert "\x1b" not in shown


def test_a_timeout_that_races_the_last_arrival_fails_both_or_neither(trio):
    caches, timeout = [node.client() for node in trio], 0.1

    def passes(cache, name, rank):
        try:
            cache.barrier(name, rank=rank, size=2, timeout=timeout)
        except RendezvousTimeout:
            return False
        return True

    def home_in_on_the_deadline(lane):
        """Arrives later after a pass and sooner after a timeout, so as to stay on the edge."""
        rng, delay, outcomes = random.Random(lane), timeout, set()
        for trial in range(30):
            name = f"{lane} {trial}"
            first = member(passes, rng.choice(caches), name, 0)
            time.sleep(delay)
            passed = passes(rng.choice(caches), name, 1)
            assert results([first]) == [passed], f"{name} was split"
            outcomes.add(passed)
            delay += rng.uniform(0, 0.002) * (1 if passed else -1)
        return outcomes

    assert set().union(*in_parallel(home_in_on_the_deadline, range(16))) == {True, False}
