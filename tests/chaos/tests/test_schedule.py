"""A seed fixes the schedule, and every schedule is complete and can be survived."""

import pytest

from chaos.schedule import CLIENT_KINDS, LOSSES, NETWORK_KINDS, Episode, Kind, Strike, plan


def test_a_seed_gives_one_schedule():
    assert plan(7, 600) == plan(7, 600)
    assert plan(7, 600).episodes != plan(8, 600).episodes


@pytest.mark.parametrize("seconds", [1, 60])
def test_even_a_short_schedule_has_every_kind_of_fault(seconds):
    for seed in range(200):
        episodes = plan(seed, seconds).episodes
        assert {strike.kind for episode in episodes for strike in episode.strikes} == set(Kind)


def test_faults_of_one_episode_never_undo_each_other_or_wipe_a_quorum():
    for seed in range(20):
        schedule = plan(seed, 1200)
        for episode in schedule.episodes:
            strikes = [strike for strike in episode.strikes if strike.kind not in CLIENT_KINDS]
            seats = [seat for strike in strikes for seat in strike.seats]
            assert len(seats) == len(set(seats))
            assert sum(strike.kind in NETWORK_KINDS for strike in strikes) <= 1
            wiped = sum(len(strike.seats) for strike in strikes if strike.kind in LOSSES)
            assert 2 * wiped < schedule.voters


def test_a_quorum_is_spared_only_if_all_the_victims_of_an_episode_are_a_minority():
    sever, kill = Strike(Kind.SEVER, (0, 1, 2), 0, 1), Strike(Kind.KILL, (3,), 0, 1)
    assert Episode(0, (sever, Strike(Kind.KILL_CLIENT, (6,), 0, 1))).spares_quorum(voters=3)
    assert not Episode(0, (sever, kill)).spares_quorum(voters=3)
    assert Episode(0, (sever, kill)).spares_quorum(voters=5)
