use tpucache_core::catalog::Outcome;
use tpucache_core::eviction::Role;
use tpucache_core::leader::TICK;
use tpucache_core::uplink::{Answer, Ask, Down, Up};
use tpucache_core::{Blob, BlobIds, Locator, Uid};

use crate::world::*;

/// The nodes that have been told to copy, and whether as a repair.
fn orders(world: &mut World) -> Vec<(u64, bool)> {
    world.take(
        |node, message| {
            if let Down::Copy { repair, .. } = message { Some((node, *repair)) } else { None }
        },
    )
}

#[test]
fn a_second_copy_goes_to_another_domain_and_a_stable_node_by_choice() {
    let mut world = World::of([in_domain(1, "a"), in_domain(2, "a"), in_domain(3, "b")]);
    world.put(1, "j", 1);
    assert_eq!(orders(&mut world), [(3, false)]);
    world.link(stable(4), []);
    world.put(1, "k", 2);
    assert_eq!(orders(&mut world), [(4, false)]);
}

#[test]
fn a_small_copy_starts_at_the_next_tick_or_as_soon_as_somebody_waits_for_it() {
    let mut world = World::with_nodes(2);
    for (uid, name) in [(1, "unawaited"), (2, "awaited")] {
        let small = Blob { size: 6000, ..blob(name) };
        world.call(1, Ask::Change(put(key(name), uid, small)));
        world.gain(1, [small]);
    }
    assert_eq!(orders(&mut world), []);
    world.ask(1, Ask::Durable(Uid(2)));
    assert_eq!(orders(&mut world), [(2, false)]);
    world.pass(TICK);
    assert_eq!(orders(&mut world), [(2, false)]);
}

#[test]
fn a_put_is_durable_once_its_copy_has_arrived() {
    let mut world = World::with_nodes(3);
    world.put(1, "k", 1);
    let durable = world.ask(1, Ask::Durable(Uid(1)));
    // The first order went out before the put waited, when the copy was worth less.
    (0..2).for_each(|_| world.say(2, Up::CopyFailed(blob("k/1").digest)));
    assert_eq!(orders(&mut world), [(2, false), (2, false), (3, false)]);
    assert_eq!(world.answer(durable), None);
    world.gain(3, [blob("k/1")]);
    assert_eq!(world.answer(durable), Some(Answer::Durable(true)));
}

#[test]
fn a_lone_node_is_told_so_at_once_and_the_copy_follows_a_newcomer() {
    let mut world = World::with_nodes(1);
    world.put(1, "k", 1);
    assert_eq!(world.call(1, Ask::Durable(Uid(1))), Some(Answer::Durable(false)));
    world.link(member(2), []);
    world.pass(seconds(1));
    assert_eq!(orders(&mut world), [(2, true)]);
}

#[test]
fn a_lost_copy_is_restored_only_where_there_is_room_or_a_low_price() {
    let mut world = World::with_nodes(3);
    world.put(1, "k", 1);
    world.gain(2, [blob("k/1")]);
    world.say(3, ping(blob("k/1").size - 1));
    orders(&mut world);
    world.lose(2);
    world.pass(seconds(5));
    assert_eq!(orders(&mut world), []);
    world.say(3, ping(blob("k/1").size));
    world.pass(seconds(5));
    assert_eq!(orders(&mut world), [(3, true)]);
}

#[test]
fn a_stopping_node_waits_for_its_last_copies_to_reach_one_that_stays() {
    let mut world = World::with_nodes(3);
    world.put(2, "k", 1);
    world.gain(1, [blob("k/1")]);
    world.say(1, Up::Holdings { gained: Default::default(), lost: [0].into_iter().collect() });
    world.gain(3, [blob("k/1")]);
    orders(&mut world);
    let leavers = [2, 3].map(|node| world.ask(node, Ask::Leave));
    world.pass(seconds(1));
    assert_eq!(leavers.map(|id| world.answer(id)), [None, None]);
    world.gain(1, [blob("k/1")]);
    world.pass(seconds(1));
    assert_eq!(leavers.map(|id| world.answer(id)), [const { Some(Answer::Done) }; 2]);
}

#[test]
fn an_entry_that_nobody_holds_is_a_miss_and_the_next_put_replaces_it() {
    let mut world = World::with_nodes(3);
    world.put(2, "k", 1);
    assert_eq!(world.put(1, "k", 2), Some(Answer::Changed(Outcome::Taken(Uid(1)))));
    world.lose(2);
    assert_eq!(world.call(1, Ask::Resolve(Locator::Key(key("k")))), Some(Answer::Missing));
    assert_eq!(world.put(1, "k", 3), Some(Answer::Changed(Outcome::Created(Uid(3)))));
}

#[test]
fn a_new_leader_calls_nothing_missing_before_its_holder_has_replayed() {
    let mut world = World::with_nodes(3);
    world.put(3, "k", 1);
    world.fail_over(1, 2, nodes([1, 2, 3]));
    world.link(member(2), []);
    let asks = [Ask::Resolve(Locator::Key(key("k"))), Ask::Change(put(key("k"), 2, blob("other")))]
        .map(|ask| world.ask(2, ask));
    world.commit();
    world.link(member(3), [blob("k/1")]);
    world.commit();
    assert_eq!(
        asks.map(|id| world.answer(id)),
        [Some(Answer::Found(Uid(1))), Some(Answer::Changed(Outcome::Taken(Uid(1))))]
    );
}

/// The nodes that are told a new role for the first blob within a second, with that role.
fn roles(world: &mut World) -> Vec<(u64, Role)> {
    world.pass(seconds(1));
    world.take(|node, message| match message {
        Down::Roles(roles) => Some((node, roles.of(0))),
        _ => None,
    })
}

fn evict(insist: bool) -> Ask {
    Ask::Evict { blobs: BlobIds::from([0]), insist }
}

#[test]
fn a_copys_role_follows_the_other_holders() {
    let mut world = World::of([in_domain(1, "a"), in_domain(2, "a"), member(3), stable(4)]);
    world.put(1, "k", 1);
    assert_eq!(roles(&mut world), []);
    world.gain(2, [blob("k/1")]);
    assert_eq!(roles(&mut world), [(1, Role::Anchor), (2, Role::Anchor)]);
    world.gain(3, [blob("k/1")]);
    assert_eq!(roles(&mut world), [(1, Role::Spare), (2, Role::Spare), (3, Role::Anchor)]);
    world.gain(4, [blob("k/1")]);
    assert_eq!(roles(&mut world), [(3, Role::Spare), (4, Role::Backup)]);
    (1..=3).for_each(|node| world.lose(node));
    assert_eq!(roles(&mut world), [(4, Role::Last)]);
}

#[test]
fn the_copies_that_a_put_has_waited_for_are_promised_for_ten_minutes() {
    let mut world = World::with_nodes(2);
    world.put(1, "k", 1);
    world.ask(1, Ask::Durable(Uid(1)));
    world.gain(2, [blob("k/1")]);
    assert_eq!(roles(&mut world), [(1, Role::Promised), (2, Role::Promised)]);
    world.pass(seconds(600));
    assert_eq!(roles(&mut world), [(1, Role::Anchor), (2, Role::Anchor)]);
}

#[test]
fn of_two_holders_that_would_evict_at_once_the_second_must_think_again() {
    let mut world = World::with_nodes(2);
    world.put(1, "k", 1);
    world.gain(2, [blob("k/1")]);
    roles(&mut world);
    assert_eq!(world.call(1, evict(false)), Some(Answer::Done));
    assert_eq!(world.call(2, evict(false)), Some(Answer::Reconsider));
    assert_eq!(roles(&mut world), [(2, Role::Last)]);
}

#[test]
fn a_last_copy_is_evicted_once_it_has_moved_or_nobody_takes_it() {
    for is_taken in [true, false] {
        let mut world = World::with_nodes(2);
        world.say(2, ping(0));
        world.put(1, "k", 1);
        let eviction = world.ask(1, evict(true));
        assert_eq!((orders(&mut world), world.answer(eviction)), (vec![(2, false)], None));
        match is_taken {
            true => world.gain(2, [blob("k/1")]),
            false => world.say(2, Up::CopyFailed(blob("k/1").digest)),
        }
        assert_eq!(world.answer(eviction), Some(Answer::Done));
    }
}

#[test]
fn a_rescue_ends_if_its_copy_is_evicted_again_and_again() {
    let mut world = World::with_nodes(2);
    world.put(2, "k", 1);
    let leaver = world.ask(2, Ask::Leave);
    for _ in 0..4 {
        world.pass(TICK);
        assert!(!orders(&mut world).is_empty());
        world.gain(1, [blob("k/1")]);
        assert_eq!(world.call(1, evict(true)), Some(Answer::Done));
    }
    world.pass(TICK);
    assert_eq!((orders(&mut world), world.answer(leaver)), (vec![], Some(Answer::Done)));
}
