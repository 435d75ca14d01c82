use tpucache_core::catalog::{Command, Outcome};
use tpucache_core::leader::TICK;
use tpucache_core::uplink::{Answer, Ask, Up};
use tpucache_core::{Slots, Uid};

use crate::world::*;

fn pin(world: &mut World, name: &str, pinned: bool) -> Option<Answer> {
    world.call(1, Ask::Change(Command::Pin { key: key(name), pinned }))
}

fn evict_all(world: &mut World, node: u64) {
    let lost = world.catalog.blobs().iter().map(|(slot, _)| slot).collect();
    world.say(node, Up::Holdings { gained: Slots::new(), lost });
}

#[test]
fn an_entry_expires_only_when_it_has_gone_unused_for_its_time_to_live() {
    let mut world = World::with_nodes(2);
    world.put(1, "idle", 1);
    world.put(1, "used", 2);
    world.run_for(TIME_TO_LIVE);
    assert_eq!(world.keys(), ["idle", "used"]);
    world.say(2, Up::Used(vec![Uid(2)]));
    world.run_for(TIME_TO_LIVE / 5);
    assert_eq!(world.keys(), ["used"]);
}

#[test]
fn a_use_that_is_committed_first_saves_an_entry_whose_expiry_is_on_its_way() {
    let mut world = World::with_nodes(1);
    world.put(1, "a", 1);
    world.pass(TIME_TO_LIVE * 2);
    let expiries = std::mem::take(&mut world.uncommitted);
    world.apply(Command::Touch(vec![Uid(1)]));
    assert!(!expiries.is_empty());
    world.uncommitted = expiries;
    world.commit();
    assert_eq!(world.keys(), ["a"]);
}

#[test]
fn a_hit_soon_after_the_last_costs_no_write_to_the_log() {
    let mut world = World::with_nodes(1);
    world.put(1, "a", 1);
    // A new cluster first commits to its protocol.
    world.run_for(TICK);
    world.say(1, Up::Hits(vec![(Uid(1), 1)]));
    world.pass(TICK);
    assert!(world.uncommitted.is_empty());
}

#[test]
fn a_pinned_entry_outlasts_its_time_and_its_holders_until_it_is_unpinned() {
    let mut world = World::with_nodes(1);
    world.put(1, "a", 1);
    assert_eq!(pin(&mut world, "a", true), Some(Answer::Changed(Outcome::Pinned(true))));
    assert_eq!(pin(&mut world, "b", true), Some(Answer::Changed(Outcome::Pinned(false))));
    evict_all(&mut world, 1);
    world.run_for(TIME_TO_LIVE * 2);
    assert_eq!(world.keys(), ["a"]);
    pin(&mut world, "a", false);
    world.run_for(seconds(5));
    assert!(world.keys().is_empty());
}

#[test]
fn a_pin_passes_to_the_entry_that_replaces_a_lost_one() {
    let mut world = World::with_nodes(1);
    world.put(1, "a", 1);
    pin(&mut world, "a", true);
    evict_all(&mut world, 1);
    world.put(1, "a", 2);
    assert!(world.catalog.entries().listing(Uid(2)).unwrap().pinned);
    assert_eq!(Vec::from_iter(world.catalog.blobs().pinned()), [blob("a/2")]);
}

#[test]
fn an_entry_is_forgotten_once_its_holder_is_and_not_before() {
    let mut world = World::with_nodes(2);
    world.put(1, "evicted", 1);
    world.put(2, "away", 2);
    world.lose(2);
    evict_all(&mut world, 1);
    world.run_for(FORGET_AFTER - seconds(1));
    assert_eq!(world.keys(), ["away"]);
    world.run_for(seconds(6));
    assert!(world.keys().is_empty());
}

#[test]
fn a_new_leader_forgets_nothing_while_a_node_that_it_has_not_heard_may_return() {
    let mut world = World::with_nodes(3);
    world.put(3, "a", 1);
    world.fail_over(1, 2, nodes([1, 2, 3]));
    world.link(member(2), []);
    world.run_for(FORGET_AFTER / 2);
    world.link(member(3), [blob("a/1")]);
    world.run_for(FORGET_AFTER);
    assert_eq!(world.keys(), ["a"]);
}
