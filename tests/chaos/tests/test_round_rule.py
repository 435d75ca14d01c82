"""The rule on meetings catches each way in which a round can split."""

import pytest

from chaos.schedule import Kind


def blamed(story):
    return {violation.problem for violation in story.report().findings["rounds"].violations}


def rendezvous(story):
    members = [story.meet(0, "rendezvous", rank) for rank in (0, 1)]
    for member in members:
        member.result = {"runner": members[0].id, "values": ["0", "1"]}
    story.callback(members[0])
    story.is_sound()
    return members


def test_one_member_cannot_time_out_of_a_round_that_another_passed(story):
    story.meet(0, "barrier", 0)
    story.meet(0, "barrier", 1, outcome="RendezvousTimeout")
    assert "it timed out of a round that went on" in blamed(story)


@pytest.mark.parametrize("outcome", ["Unavailable", "cut off"])
def test_a_member_that_learnt_nothing_splits_nothing(story, outcome):
    story.fault(0, 1, Kind.KILL, "n1")
    story.meet(0, "barrier", 0, on="n2")
    story.meet(0, "barrier", 1, outcome=outcome)
    story.is_sound()


def test_passing_before_all_have_arrived_is_caught(story):
    early = story.meet(0, "barrier", 0)
    story.breaks("rounds", early)
    story.meet(0.2, "barrier", 1)
    story.breaks("rounds", early)


def test_different_results_are_caught(story):
    members = rendezvous(story)
    members[1].outcome, members[1].result = "RendezvousFailed", {"error": "its runner died"}
    assert blamed(story) == {"another member got another outcome"}


def test_a_function_that_ran_twice_is_caught(story):
    story.callback(rendezvous(story)[1])
    assert blamed(story) == {"the function ran more than once"}


def test_values_out_of_rank_order_are_caught(story):
    for member in rendezvous(story):
        member.result["values"].reverse()
    assert blamed(story) == {"these are not the members' values"}


def test_the_result_of_another_round_is_caught(story):
    for member in rendezvous(story):
        member.result["runner"] = "client/99"
    assert blamed(story) == {"the result is not from this round's function"}


def test_an_agreement_on_different_values_is_caught(story):
    members = [story.meet(0, "agree", rank, value="same") for rank in (0, 1)]
    story.is_sound()
    members[1].args["value"] = "other"
    assert blamed(story) == {"the verdict does not follow from the members' values"}
