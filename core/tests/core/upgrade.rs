//! How a cluster comes to commit to a newer protocol.

use std::time::Duration;

use tpucache_core::catalog::{BlobChanges, BucketCommand, Change, Command, Outcome};
use tpucache_core::protocol::TRIAL;
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::{Member, OLDEST_PROTOCOL};

use crate::world::*;

const OLD: u32 = OLDEST_PROTOCOL;
const NEW: u32 = OLD + 1;

fn speaking(protocol: u32, id: u64) -> Member {
    Member { protocol, ..member(id) }
}

fn on_trial() -> World {
    let mut world = World::of([speaking(NEW, 1), speaking(NEW, 2)]);
    world.run_for(seconds(1));
    world
}

fn trial_left(world: &World) -> Option<Duration> {
    world.catalog.trial_left(world.catalog.age(world.now))
}

/// Lets so much time pass, with ticks only in its last second.
fn skip(world: &mut World, span: Duration) {
    world.now = world.now + (span - seconds(1));
    world.run_for(seconds(1));
}

#[test]
fn the_trial_begins_once_every_known_node_is_newer() {
    let mut world = World::of([speaking(NEW, 1), speaking(OLD, 2)]);
    world.lose(2);
    world.run_for(seconds(1));
    assert_eq!(trial_left(&world), None);
    world.link(speaking(NEW, 2), []);
    world.pass(seconds(1));
    assert_eq!(world.uncommitted.iter().filter(|change| change.trial.is_some()).count(), 1);
    world.commit();
    assert!(trial_left(&world) > Some(TRIAL - seconds(1)));
    assert_eq!(world.catalog.protocol(), OLD);
}

#[test]
fn an_older_node_calls_the_trial_off_and_the_next_one_starts_afresh() {
    let mut world = on_trial();
    skip(&mut world, TRIAL / 2);
    world.link(speaking(OLD, 2), []);
    world.run_for(seconds(1));
    assert_eq!(trial_left(&world), None);
    world.link(speaking(NEW, 2), []);
    world.run_for(seconds(1));
    assert!(trial_left(&world) > Some(TRIAL - seconds(1)));
}

#[test]
fn a_change_by_a_leader_that_knows_no_trials_ends_the_trial() {
    let mut world = on_trial();
    let heartbeat = Change::new(None, world.now, Command::HEARTBEAT);
    world.catalog.apply(&heartbeat, &mut BlobChanges::default());
    assert!(trial_left(&world).is_some());
    world.catalog.apply(&Change { by: 0, ..heartbeat }, &mut BlobChanges::default());
    assert_eq!(trial_left(&world), None);
}

#[test]
fn the_cluster_commits_when_the_trial_is_over_and_then_shuts_older_nodes_out() {
    let mut world = on_trial();
    skip(&mut world, TRIAL - seconds(2));
    assert_eq!(world.catalog.protocol(), OLD);
    world.run_for(seconds(2));
    assert_eq!((world.catalog.protocol(), trial_left(&world)), (NEW, None));
    assert!(world.step(|leader, step| leader.connected(speaking(OLD, 3), step)).is_err());
}

#[test]
fn a_protocol_that_arrives_during_a_trial_gets_a_whole_one_of_its_own() {
    let mut world = on_trial();
    skip(&mut world, TRIAL - seconds(5));
    [1, 2].into_iter().for_each(|id| world.link(speaking(NEW + 1, id), []));
    world.run_for(seconds(10));
    assert_eq!(world.catalog.protocol(), NEW);
    skip(&mut world, TRIAL);
    assert_eq!(world.catalog.protocol(), NEW + 1);
}

#[test]
fn the_trial_outlives_a_snapshot_and_a_leader_whatever_the_next_ones_clock_says() {
    for clock_ahead in [Duration::ZERO, 2 * TRIAL] {
        let mut world = on_trial();
        skip(&mut world, TRIAL / 2);
        let (left, age) = (trial_left(&world).unwrap(), world.catalog.age(world.now));
        world.catalog = through_a_snapshot(&world.catalog);
        world.now = world.now + clock_ahead;
        world.catalog.apply(&Change::opening(world.now, age), &mut BlobChanges::default());
        world.fail_over(1, 2, nodes([2]));
        world.link(speaking(NEW, 2), []);
        world.run_for(seconds(5));
        assert_eq!(trial_left(&world), Some(left - seconds(5)));
        skip(&mut world, left);
        assert_eq!(world.catalog.protocol(), NEW);
    }
}

#[test]
fn the_trial_can_be_cut_short_unless_a_node_would_be_shut_out() {
    let mut world = World::of([speaking(NEW, 1), speaking(OLD, 2)]);
    let answer = world.call(1, Ask::CommitUpgrade);
    let Some(Answer::Refused(why)) = answer else { panic!("{answer:?}") };
    assert!(why.to_string().contains("\"n2\" still speaks"), "{why}");
    assert_eq!(world.catalog.protocol(), OLD);
    world.link(speaking(NEW, 2), []);
    world.run_for(seconds(1));
    assert_eq!(world.call(1, Ask::CommitUpgrade), Some(Answer::Changed(Outcome::Done)));
    assert_eq!((world.catalog.protocol(), trial_left(&world)), (NEW, None));
}

#[test]
fn a_change_that_the_committed_protocol_lacks_stays_out_of_the_log() {
    let mut world = World::with_nodes(1);
    let of_protocol_3 = Ask::Change(Command::Bucket(BucketCommand::MissingRows(Vec::new())));
    let id = world.ask(1, of_protocol_3.clone());
    assert!(matches!(world.answer(id), Some(Answer::Refused(_))));
    assert!(world.uncommitted.is_empty());
    world.apply(Command::Upgrade(3));
    assert_eq!(world.call(1, of_protocol_3), Some(Answer::Changed(Outcome::Done)));
}
