use std::ops::Bound;

use tpucache_core::catalog::{
    BucketCommand, Chore, Command, FingerprintRow, Listing, Outcome, Serial,
};
use tpucache_core::flush::{Flush, Progress, Shortfall, Traffic};
use tpucache_core::uplink::{Answer, Ask, Up};
use tpucache_core::{Locator, Member, RequestId, Time, Uid};

use crate::world::*;

fn attached(count: u64) -> World {
    let mut world = World::with_nodes(count);
    world.apply(Command::Bucket(BucketCommand::Attach(Some("file:///bucket".into()))));
    world
}

/// A cluster whose bucket has been read, and was empty.
fn loaded(count: u64) -> World {
    let mut world = attached(count);
    follow(&mut world);
    world
}

fn due(world: &World) -> Vec<(Chore, Serial)> {
    let chores = world.catalog.backlog().starting(Bound::Unbounded);
    chores.map(|(chore, serial)| (chore.clone(), serial)).collect()
}

fn chores(world: &World) -> Vec<Chore> {
    due(world).into_iter().map(|(chore, _)| chore).collect()
}

fn follow(world: &mut World) {
    world.apply(Command::Bucket(BucketCommand::Followed(due(world))));
}

fn restore(world: &mut World, name: &str) {
    let Command::Put { entry, .. } = put(key(name), 7, blob(name)) else { unreachable!() };
    let listings = vec![Listing {
        entry,
        used: Time(0),
        pinned: false,
        offset_ms: 0,
        adopted: false,
        returns: Default::default(),
    }];
    world.apply(Command::Bucket(BucketCommand::Restore { listings, wanted: true }));
}

fn resolve(world: &mut World, node: u64, name: &str) -> RequestId {
    world.ask(node, Ask::Resolve(Locator::Key(key(name))))
}

fn looked_in_bucket(world: &mut World, result: Result<(), String>) {
    for key in std::mem::take(&mut world.bucket_lookups) {
        world.step(|leader, step| leader.looked_in_bucket(key, result.clone(), step));
    }
}

fn source(world: &mut World, node: u64, name: &str) -> Option<Answer> {
    world.call(node, Ask::Source { digest: blob(name).digest, avoid: Vec::new(), reading: None })
}

#[test]
fn a_new_bucket_is_owed_all_that_the_catalog_has() {
    let mut world = World::with_nodes(1);
    world.put(1, "a", 1);
    world.apply(Command::RegisterKey { key: 1, intermediate: own(2) });
    assert_eq!(chores(&world), []);
    world.apply(Command::Bucket(BucketCommand::Attach(Some("s3://new".into()))));
    let owed =
        [Chore::FingerprintKey(own(2)), Chore::Blob(blob("a/1").digest), Chore::Record(key("a"))];
    assert_eq!(chores(&world)[2..], owed);
}

#[test]
fn a_removal_during_an_upload_is_still_owed_after_it() {
    let mut world = loaded(1);
    world.put(1, "a", 1);
    let uploading = due(&world);
    world.apply(Command::Remove(key("a")));
    world.apply(Command::Bucket(BucketCommand::Followed(uploading)));
    assert_eq!(chores(&world), [Chore::Blob(blob("a/1").digest), Chore::Record(key("a"))]);
}

#[test]
fn what_was_removed_is_not_read_back_but_deleted() {
    for removal in [Command::Remove(key("old/a")), Command::RemovePrefix(own("old/".into()))] {
        let mut world = loaded(1);
        world.apply(removal);
        restore(&mut world, "old/a");
        assert!(world.keys().is_empty());
        assert!(
            chores(&world)
                .ends_with(&[Chore::Blob(blob("old/a").digest), Chore::Record(key("old/a"))])
        );
    }
}

#[test]
fn no_fingerprint_is_taken_until_those_of_the_bucket_are_in() {
    let mut world = attached(1);
    let register =
        Ask::Change(Command::RegisterValue { intermediate: own(2), value: "new".into() });
    let id = world.ask(1, register.clone());
    world.commit();
    assert_eq!(world.answer(id), Some(Answer::Changed(Outcome::Loading)));

    let rows = vec![
        FingerprintRow::Key { key: 1, intermediate: own(2) },
        FingerprintRow::Pair { key: own(1), value: "old".into() },
    ];
    world.apply(Command::Bucket(BucketCommand::Load(rows)));
    follow(&mut world);
    world.say(1, Up::Ask(id, register));
    world.commit();
    assert_eq!(world.answer(id), Some(Answer::Changed(Outcome::Registered(false))));
    assert_eq!(chores(&world), []);
}

#[test]
fn all_who_miss_share_one_look_and_one_download() {
    let mut world = loaded(3);
    let asks = [2, 3].map(|node| resolve(&mut world, node, "a"));
    assert_eq!(world.bucket_lookups, [key("a")]);
    assert_eq!(asks.map(|id| world.answer(id)), [None, None]);
    restore(&mut world, "a");
    looked_in_bucket(&mut world, Ok(()));
    assert_eq!(asks.map(|id| world.answer(id)), [const { Some(Answer::Found(Uid(7))) }; 2]);
    assert_eq!(source(&mut world, 2, "a"), Some(Answer::Bucket));
    assert_eq!(source(&mut world, 3, "a"), Some(Answer::Source(member(2))));
}

#[test]
fn a_slow_bucket_delays_one_miss_and_no_put() {
    let mut world = loaded(1);
    assert_eq!(world.call(1, Ask::Taken(key("a"))), Some(Answer::Missing));
    let first = resolve(&mut world, 1, "a");
    assert_eq!(world.answer(first), None);
    world.pass(seconds(1));
    assert_eq!(world.answer(first), Some(Answer::Missing));
    let second = resolve(&mut world, 1, "b");
    assert_eq!(world.answer(second), Some(Answer::Missing));
}

#[test]
fn what_only_the_bucket_holds_is_missing_during_an_outage_and_found_after_it() {
    let mut world = loaded(1);
    restore(&mut world, "a");
    world.say(1, Up::BucketFailed("refused".into()));
    looked_in_bucket(&mut world, Err("refused".into()));
    world.say(1, Up::BucketReadable);
    world.run_for(seconds(10));
    let during = resolve(&mut world, 1, "a");
    assert_eq!(world.answer(during), Some(Answer::Missing));
    looked_in_bucket(&mut world, Ok(()));
    let after = resolve(&mut world, 1, "a");
    assert_eq!(world.answer(after), Some(Answer::Found(Uid(7))));
}

#[test]
fn one_nodes_trouble_with_the_bucket_is_its_own() {
    let mut world = loaded(2);
    restore(&mut world, "a");
    world.say(2, Up::BucketFailed("no token".into()));
    looked_in_bucket(&mut world, Ok(()));
    let asks = [1, 2].map(|node| resolve(&mut world, node, "a"));
    assert_eq!(
        asks.map(|id| world.answer(id)),
        [Some(Answer::Found(Uid(7))), Some(Answer::Missing)]
    );

    world.say(2, Up::BucketReadable);

    let again = resolve(&mut world, 2, "a");
    assert_eq!(world.answer(again), Some(Answer::Found(Uid(7))));
}

#[test]
fn the_leaders_trouble_with_the_bucket_is_its_own_until_another_node_has_it_too() {
    let mut world = loaded(3);
    restore(&mut world, "a");
    world.say(1, Up::BucketFailed("no token".into()));
    looked_in_bucket(&mut world, Err("no token".into()));
    let asks = [1, 2].map(|node| resolve(&mut world, node, "a"));
    assert_eq!(
        asks.map(|id| world.answer(id)),
        [Some(Answer::Missing), Some(Answer::Found(Uid(7)))]
    );

    world.say(2, Up::BucketFailed("refused".into()));

    let third = resolve(&mut world, 3, "a");
    assert_eq!(world.answer(third), Some(Answer::Missing));
}

#[test]
fn an_entry_whose_object_is_lost_is_forgotten_and_nothing_is_deleted_for_it() {
    let mut world = loaded(1);
    restore(&mut world, "a");
    world.run_for(seconds(10));
    world.apply(Command::Bucket(BucketCommand::Lost(blob("a").digest)));
    assert_eq!(source(&mut world, 1, "a"), Some(Answer::Missing));
    world.run_for(seconds(5));
    assert_eq!((world.keys(), chores(&world)), (vec![], vec![]));
}

#[test]
fn a_copy_of_the_bucket_loses_nothing_for_what_only_the_original_held() {
    let mut world = loaded(1);
    restore(&mut world, "a");
    world.apply(Command::Bucket(BucketCommand::Attach(Some("s3://copy".into()))));
    world.run_for(seconds(5));
    assert_eq!((world.keys(), chores(&world)), (vec![], vec![Chore::Load, Chore::Scan(None)]));
}

#[test]
fn tombstones_outlast_a_leader_that_has_no_bucket_while_any_node_has_one() {
    let without = |id| Member { has_bucket: false, ..member(id) };
    let mut world = loaded(2);
    world.link(without(1), []);
    world.apply(Command::Remove(key("a")));
    world.run_for(seconds(5));
    assert_eq!(chores(&world), [Chore::Record(key("a"))]);
    world.link(without(2), []);
    world.run_for(seconds(1));
    assert_eq!(world.catalog.backlog().url(), None);
}

#[test]
fn a_flush_lasts_while_the_bucket_takes_more_than_it_had_before() {
    let mut world = loaded(1);
    world.put(1, "a", 1);
    let mut flush = Flush::new(&world.catalog, Time(0));
    let mut at = |second: u64, sent, busy| {
        flush.progress(&world.catalog, Traffic { sent, busy }, Time(1000 * second))
    };
    assert_eq!(at(0, 0, true), Progress::Moving);
    assert_eq!(at(500, 9, true), Progress::Moving);
    // The upload fails, and its retry comes just as far.
    assert_eq!(at(505, 0, false), Progress::Moving);
    assert_eq!(at(510, 9, true), Progress::Slow);
    assert_eq!(at(511, 0, false), Progress::Stalled);
    assert_eq!(at(700, 9, true), Progress::Stalled);
}

#[test]
fn a_flush_names_what_is_missing_and_does_not_wait_for_later_changes() {
    let mut world = loaded(1);
    world.put(1, "a", 1);
    world.apply(Command::Remove(key("b")));
    let (mut flush, earlier) = (Flush::new(&world.catalog, world.now), due(&world));
    world.put(1, "later", 2);
    let missing = Shortfall { entries: vec![key("a")], removals: 1, fingerprints: 0 };
    assert_eq!(flush.shortfall(&world.catalog, tpucache_core::Scope::All, world.now), missing);

    world.apply(Command::Bucket(BucketCommand::Followed(earlier)));

    let traffic = Traffic { sent: 0, busy: true };
    assert_eq!(flush.progress(&world.catalog, traffic, world.now), Progress::Done);
}
