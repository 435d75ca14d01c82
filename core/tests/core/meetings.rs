use bytes::Bytes;
use tpucache_core::meeting::{Arrival, Kind, Stage, Verdict};
use tpucache_core::uplink::{Answer, Ask, Up};
use tpucache_core::{Error, RequestId, Team};

use crate::world::*;

pub fn arrival(name: &str, kind: Kind, rank: u32, size: u32) -> Arrival {
    let value = Bytes::from(rank.to_string());
    Arrival {
        team: Team::DEFAULT,
        name: name.into(),
        kind,
        size,
        rank: Some(rank),
        value,
        stage: Stage::Waiting,
        out_of_touch: None,
        waited: Default::default(),
    }
}

fn barrier(rank: u32, size: u32) -> Ask {
    Ask::Arrive(arrival("g", Kind::Barrier, rank, size))
}

fn giving_up(rank: u32, size: u32) -> Ask {
    Ask::Arrive(Arrival { stage: Stage::GivingUp, ..arrival("g", Kind::Barrier, rank, size) })
}

fn of_pair(rank: u32, stage: Stage) -> Ask {
    Ask::Arrive(Arrival { stage, ..arrival("g", Kind::Rendezvous, rank, 2) })
}

fn passed(result: &'static str) -> Option<Answer> {
    Some(Answer::Met(Verdict::Passed(result.into())))
}

fn failed(answer: Option<Answer>) -> bool {
    matches!(answer, Some(Answer::Met(Verdict::Failed(_))))
}

fn missing(answer: Option<Answer>) -> Vec<u32> {
    let Some(Answer::Refused(Error::RendezvousTimeout(attendance))) = answer else {
        panic!("{answer:?}")
    };
    attendance.missing
}

/// Rank 0 waits on node 2, and rank 1, on node 3, has been told to run the function.
fn running() -> (World, RequestId, RequestId) {
    let mut world = World::with_nodes(3);
    let [waiter, runner] =
        [(2, 0), (3, 1)].map(|(node, rank)| world.ask(node, of_pair(rank, Stage::Waiting)));
    world.commit();
    assert_eq!(world.answer(runner), Some(Answer::Run(vec!["0".into(), "1".into()])));
    (world, waiter, runner)
}

#[test]
fn nobody_hears_of_a_round_before_it_is_committed() {
    let mut world = World::with_nodes(1);
    let members = [0, 1].map(|rank| world.ask(1, barrier(rank, 2)));
    assert_eq!(members.map(|id| world.answer(id)), [None, None]);
    world.commit();
    assert_eq!(members.map(|id| world.answer(id)), [passed(""), passed("")]);
}

#[test]
fn giving_up_comes_either_before_the_close_or_not_at_all() {
    let mut world = World::with_nodes(1);
    let [late, _] = [0, 1].map(|rank| world.ask(1, barrier(rank, 2)));
    world.say(1, Up::Ask(late, giving_up(0, 2)));
    world.commit();
    assert_eq!(world.answer(late), passed(""));

    let early = world.ask(1, giving_up(0, 2));
    assert_eq!(world.call(1, barrier(1, 2)), None);
    assert_eq!(missing(world.answer(early)), [1]);
}

#[test]
fn members_that_time_out_in_turn_all_blame_the_one_that_never_came() {
    let mut world = World::with_nodes(1);
    let members = [0, 1].map(|rank| (rank, world.ask(1, barrier(rank, 3))));
    for (rank, id) in members {
        world.say(1, Up::Ask(id, giving_up(rank, 3)));
        world.commit();
        assert_eq!(missing(world.answer(id)), [2]);
    }
}

#[test]
fn a_replayed_arrival_gets_its_own_round_and_not_the_next() {
    let mut world = World::with_nodes(3);
    let [_, unanswered] = [0, 1].map(|rank| world.ask(2, barrier(rank, 2)));
    world.commit();
    world.fail_over(1, 2, nodes([1, 2, 3]));
    let next = world.new_id();
    world.replay(
        member(2),
        [],
        [(next, barrier(0, 2)), (unanswered, barrier(1, 2).replayed(seconds(2), seconds(2)))],
    );
    world.commit();
    assert_eq!([unanswered, next].map(|id| world.answer(id)), [passed(""), None]);
}

#[test]
fn an_arrival_older_than_the_rounds_remembered_joins_none() {
    let mut world = World::with_nodes(1);
    let old = world.ask(1, barrier(0, 2));
    for _ in 0..4000 {
        world.call(1, barrier(1, 2));
        world.ask(1, barrier(0, 2));
        world.mail.clear();
    }
    assert!(world.catalog.rounds().of_arrival(old).is_none());
    world.pass(seconds(5));
    world.say(1, Up::Ask(old, barrier(1, 2).replayed(seconds(5), seconds(5))));
    assert_eq!(world.answer(old), Some(Answer::Met(Verdict::unknown())));
    assert_eq!(world.call(1, barrier(1, 2).replayed(seconds(2), seconds(2))), passed(""));
}

#[test]
fn a_function_that_is_running_is_not_started_again_by_a_new_leader() {
    let (mut world, waiter, runner) = running();
    world.fail_over(1, 2, nodes([1, 2, 3]));
    world.replay(member(2), [], [(waiter, of_pair(0, Stage::Waiting))]);
    world.replay(member(3), [], [(runner, of_pair(1, Stage::Running))]);
    world.pass(seconds(60));
    world.commit();
    assert_eq!(world.answer(runner), None);
    world.say(3, Up::Ask(runner, of_pair(1, Stage::Ran(Verdict::Passed("sum".into())))));
    world.commit();
    assert_eq!([waiter, runner].map(|id| world.answer(id)), [passed("sum"), passed("sum")]);
}

#[test]
fn a_new_leader_gathers_the_values_again_for_a_runner_that_never_got_them() {
    let (mut world, waiter, runner) = running();
    world.fail_over(1, 2, nodes([1, 2, 3]));
    world.replay(member(3), [], [(runner, of_pair(1, Stage::Waiting))]);
    assert_eq!(world.answer(runner), None);
    world.replay(member(2), [], [(waiter, of_pair(0, Stage::Waiting))]);
    assert_eq!(world.answer(runner), Some(Answer::Run(vec!["0".into(), "1".into()])));
}

#[test]
fn a_runner_that_dies_fails_the_round_at_once() {
    let (mut world, waiter, runner) = running();
    world.say(3, Up::Withdraw(runner));
    world.commit();
    assert!(failed(world.answer(waiter)));
}

#[test]
fn a_runner_whose_node_is_lost_has_a_while_to_come_back() {
    let (mut world, waiter, _) = running();
    world.lose(3);
    world.pass(seconds(7));
    world.commit();
    assert_eq!(world.answer(waiter), None);
    world.pass(seconds(1));
    world.commit();
    assert!(failed(world.answer(waiter)));
}

#[test]
fn a_member_that_moved_to_another_node_is_not_withdrawn_by_the_old_one() {
    let mut world = World::with_nodes(3);
    let moved = world.ask(2, barrier(0, 2));
    world.say(3, Up::Ask(moved, barrier(0, 2)));
    world.lose(2);
    assert_eq!(world.call(1, barrier(1, 2)), passed(""));
    assert_eq!(world.answer(moved), passed(""));
}

#[test]
fn a_disagreement_names_each_value_with_its_ranks() {
    let values = ["a", "a", "a", "a", "a", "b\n", "a"].map(Bytes::from);
    let Verdict::Disagreed(sides) = Verdict::of_agreement(values.into()) else {
        panic!("they differ")
    };
    assert_eq!(sides.to_string(), r#"the members disagree: ranks 0-4, 6: "a"; rank 5: "b\n""#);
}

#[test]
fn ranks_that_are_left_out_of_a_list_are_counted_one_by_one() {
    let missing = Vec::from_iter((0..256).filter(|rank| rank % 8 < 4));

    let shown = tpucache_core::meeting::Ranks(&missing).to_string();

    assert!(shown.ends_with("122, 123 and 64 more"), "{shown}");
}
