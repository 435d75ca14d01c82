use tpucache_core::Time;
use tpucache_core::catalog::{BlobChanges, Change, Command, Image, Outcome};
use tpucache_core::leader::TICK;
use tpucache_core::uplink::{Answer, Ask, Up};
use tpucache_core::{Blob, BlobIds, Uid};

use crate::world::*;

fn pin(world: &mut World, name: &str, pinned: bool) -> Option<Answer> {
    world.call(1, Ask::Change(Command::Pin { key: key(name), pinned }))
}

fn evict_all(world: &mut World, node: u64) {
    let lost = world.catalog.blobs().iter().map(|(blob_id, _)| blob_id).collect();
    world.say(node, Up::Holdings { gained: BlobIds::new(), lost });
}

#[test]
fn an_entry_expires_only_when_it_has_gone_unused_for_its_time_to_live() {
    let mut world = World::with_nodes(2);
    world.put(1, "idle", 1);
    world.put(1, "used", 2);
    world.run_for(TIME_TO_LIVE);
    assert_eq!(world.keys(), ["idle", "used"]);
    world.say(2, Up::Hits(vec![(Uid(2), 1)]));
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
fn a_hit_that_does_not_double_the_count_costs_no_write_to_the_log() {
    let mut world = World::with_nodes(1);
    world.put(1, "a", 1);
    // The catalog is of an older protocol than the node, so the first tick begins a trial.
    world.say(1, Up::Hits(vec![(Uid(1), 2)]));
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

/// The first node leads again, and its clock then says this.
fn lead_at(world: &mut World, now: Time, blobs: impl IntoIterator<Item = Blob>) {
    let age = world.catalog.age(world.now);
    world.now = now;
    world.catalog.apply(&Change::opening(now, age), &mut BlobChanges::default());
    world.catalog = Image::from(&world.catalog).into();
    world.fail_over(1, 1, nodes([1]));
    world.link(member(1), blobs);
}

#[test]
fn only_time_under_a_leader_counts_toward_expiry() {
    let mut world = World::with_nodes(1);
    world.put(1, "old", 1);
    world.run_for(TIME_TO_LIVE / 2);
    let later = world.now + TIME_TO_LIVE * 100;
    lead_at(&mut world, later, [blob("old/1")]);
    world.put(1, "new", 2);
    world.run_for(TIME_TO_LIVE / 2);
    assert_eq!(world.keys(), ["new", "old"]);
    world.run_for(TIME_TO_LIVE / 4);
    assert_eq!(world.keys(), ["new"]);
    world.run_for(TIME_TO_LIVE / 2);
    assert!(world.keys().is_empty());
}

#[test]
fn a_leader_with_a_wrong_clock_expires_nothing_early_and_nothing_late() {
    let mut world = World::with_nodes(1);
    let (right, blobs) = (world.now, [blob("a/1"), blob("b/2")]);
    world.put(1, "a", 1);
    lead_at(&mut world, right + TIME_TO_LIVE * 960, [blob("a/1")]);
    world.put(1, "b", 2);
    world.run_for(TIME_TO_LIVE / 2);
    lead_at(&mut world, Time(0), blobs);
    world.run_for(TIME_TO_LIVE / 2);
    assert_eq!(world.keys(), ["a", "b"]);
    world.run_for(TIME_TO_LIVE / 4);
    assert!(world.keys().is_empty());
}
