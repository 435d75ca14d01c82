use tpucache_core::uplink::{Answer, Ask, Claim, Up};
use tpucache_core::{Key, RequestId, Uid};

use crate::world::*;

pub fn claim(name: &str, granted: bool) -> Ask {
    Ask::Claim(Claim { granted, ..claim_of(key(name)) })
}

fn claim_of(key: Key) -> Claim {
    Claim {
        key,
        worker: "w".into(),
        job: "j".into(),
        wait: true,
        granted: false,
        watched: false,
        held_for: Default::default(),
    }
}

fn held_by(node: u64) -> Option<Answer> {
    Some(Answer::HeldBy { worker: format!("w on n{node}"), waiting: true })
}

/// The worker of node 1 holds the lease, and those of the others wait in order.
fn contended() -> (World, [RequestId; 4]) {
    let mut world = World::with_nodes(4);
    let claims = [1, 2, 3, 4].map(|node| world.ask(node, claim("k", false)));
    assert_eq!(
        claims.map(|id| world.answer(id)),
        [Some(Answer::Granted), held_by(1), held_by(1), held_by(1)]
    );
    (world, claims)
}

#[test]
fn waiters_get_the_value_when_it_is_committed() {
    let (mut world, [_, waiters @ ..]) = contended();
    world.put(1, "k", 7);
    assert_eq!(waiters.map(|id| world.answer(id)), [const { Some(Answer::Found(Uid(7))) }; 3]);
}

#[test]
fn a_lease_that_comes_back_empty_lets_all_go() {
    let (mut world, [holder, waiters @ ..]) = contended();
    world.say(1, Up::Release(holder));
    assert_eq!(waiters.map(|id| world.answer(id)), [const { Some(Answer::LetGo) }; 3]);
}

#[test]
fn one_waiter_inherits_after_a_death_and_all_go_after_a_second() {
    let (mut world, [holder, waiters @ ..]) = contended();
    world.say(1, Up::Withdraw(holder));
    assert_eq!(waiters.map(|id| world.answer(id)), [Some(Answer::Granted), held_by(2), held_by(2)]);
    world.lose(2);
    assert_eq!(
        waiters.map(|id| world.answer(id)),
        [None, Some(Answer::LetGo), Some(Answer::LetGo)]
    );
}

#[test]
fn each_stall_passes_the_lease_to_one_waiter_and_counts_as_no_death() {
    let (mut world, [holder, waiters @ ..]) = contended();
    world.say(1, Up::Stalled(holder));
    assert_eq!(waiters.map(|id| world.answer(id)), [Some(Answer::Granted), held_by(2), held_by(2)]);
    world.say(2, Up::Stalled(waiters[0]));
    assert_eq!(waiters.map(|id| world.answer(id)), [None, Some(Answer::Granted), held_by(3)]);
    world.say(3, Up::Withdraw(waiters[1]));
    assert_eq!(world.answer(waiters[2]), Some(Answer::Granted));
}

#[test]
fn a_stalled_holder_that_finishes_first_still_serves_the_waiters() {
    let (mut world, [holder, waiters @ ..]) = contended();
    world.say(1, Up::Stalled(holder));
    world.put(1, "k", 7);
    assert_eq!(waiters.map(|id| world.answer(id)), [const { Some(Answer::Found(Uid(7))) }; 3]);
}

#[test]
fn an_older_leader_hears_of_a_stall_as_of_a_death() {
    let id = World::with_nodes(1).new_id();
    let heard = [2, 3].map(|protocol| Up::Stalled(id).in_protocol(protocol));
    assert_eq!(heard, [Some(Up::Withdraw(id)), Some(Up::Stalled(id))]);
}

#[test]
fn a_watched_holder_is_told_once_of_those_who_wait_and_so_is_its_heir() {
    let watched = |wait| Ask::Claim(Claim { watched: true, wait, ..claim_of(key("k")) });
    let mut world = World::with_nodes(3);
    let holder = world.ask(1, watched(true));
    world.ask(2, watched(false));
    assert_eq!(world.answer(holder), Some(Answer::Granted));

    let heir = world.ask(2, watched(true));
    assert_eq!(world.answer(holder), Some(Answer::Awaited));
    world.ask(3, watched(true));
    assert_eq!(world.answer(holder), None);

    world.say(1, Up::Withdraw(holder));
    assert_eq!(world.answer(heir), Some(Answer::Awaited));
}

#[test]
fn a_lost_node_counts_as_one_death_however_many_waited_there() {
    let mut world = World::with_nodes(3);
    let [.., survivor] = [2, 2, 2, 3].map(|node| world.ask(node, claim("k", false)));
    world.lose(2);
    assert_eq!(world.answer(survivor), Some(Answer::Granted));
}

#[test]
fn a_new_leader_grants_nothing_before_the_holder_has_replayed() {
    let mut world = World::with_nodes(3);
    let [waiter, holder] = [world.new_id(), world.new_id()];
    world.fail_over(1, 2, nodes([1, 2, 3]));
    world.replay(member(2), [], [(waiter, claim("k", false))]);
    world.pass(seconds(2));
    assert_eq!(world.answer(waiter), None);
    world.replay(member(3), [], [(holder, claim("k", true))]);
    assert_eq!(world.answer(waiter), held_by(3));
}

#[test]
fn a_new_leader_does_not_wait_for_ever() {
    let mut world = World::with_nodes(3);
    let waiter = world.new_id();
    world.fail_over(1, 2, nodes([1, 2, 3]));
    world.replay(member(2), [], [(waiter, claim("k", false))]);
    world.pass(seconds(3));
    assert_eq!(world.answer(waiter), Some(Answer::Granted));
}

#[test]
fn a_put_that_loses_to_other_constants_gives_its_waiters_nothing() {
    let of = |handle: &str, constants: &str| {
        Key::new("p".into(), handle.into(), constants.into()).unwrap()
    };
    let claim = |key| Ask::Claim(claim_of(key));
    let mut world = World::with_nodes(2);
    let [_, waiter] =
        [(1, "a"), (2, "b")].map(|(node, session)| world.ask(node, claim(of(session, "new"))));
    world.call(1, Ask::Change(put(of("a", "old"), 1, blob("old"))));
    world.call(1, Ask::Change(put(of("a", "new"), 2, blob("new"))));
    assert_eq!(world.answer(waiter), held_by(1));
}
