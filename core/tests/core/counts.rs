//! How hits are counted for each entry and for the cluster.

use tpucache_core::Uid;
use tpucache_core::history::Span;
use tpucache_core::leader::Leader;
use tpucache_core::uplink::{Answer, Ask, Lookups, Up};

use tpucache_core::{Scope, Team};

use crate::world::{World, member, nodes, seconds, through_a_snapshot};

#[test]
fn hits_are_known_at_once_and_reach_the_log_later_and_outlive_the_leader() {
    let mut world = World::with_nodes(2);
    world.put(1, "key", 7);
    world.say(1, Up::Hits(vec![(Uid(7), 3), (Uid(8), 1)]));
    world.say(2, Up::Hits(vec![(Uid(7), 2)]));
    assert_eq!(world.call(2, Ask::Hits(None)), Some(Answer::Hits(vec![(Uid(7), 5)])));
    assert_eq!(world.catalog.hits(Uid(7)), 3, "only a count that has doubled is committed early");

    world.run_for(seconds(31));
    world.fail_over(1, 2, nodes([2]));
    world.link(member(2), []);
    world.say(2, Up::Hits(vec![(Uid(7), 1)]));

    assert_eq!(world.call(2, Ask::Hits(Some(Uid(7)))), Some(Answer::Hits(vec![(Uid(7), 6)])));
}

#[test]
fn a_leader_that_is_about_to_go_commits_its_hits_at_once() {
    let mut world = World::with_nodes(1);
    world.put(1, "key", 7);
    world.run_for(seconds(1));
    world.say(1, Up::Hits(vec![(Uid(7), 2)]));
    world.say(1, Up::Hits(vec![(Uid(7), 1)]));

    world.step(Leader::record_hits);
    world.commit();

    assert_eq!(world.catalog.hits(Uid(7)), 3);
}

#[test]
fn the_clusters_lookups_outlive_the_nodes_that_had_them_and_the_leader() {
    let more =
        |hits, misses| Up::Lookups([(Team::DEFAULT, Lookups { hits, misses, saved_ms: 0 })].into());
    let mut world = World::with_nodes(3);
    world.say(1, more(4, 1));
    world.say(3, more(1, 7));
    world.run_for(seconds(3));

    world.lose(3);
    world.fail_over(1, 2, nodes([2]));
    world.link(member(2), []);
    world.say(2, more(2, 0));
    world.run_for(seconds(3));

    let history = through_a_snapshot(&world.catalog).statistics().clone();
    assert_eq!(history.totals()[&Team::DEFAULT], Lookups { hits: 7, misses: 8, saved_ms: 0 });
    assert_eq!(
        history.over(Scope::All, Span::Hour, world.now).iter().map(|it| it.hits).sum::<u64>(),
        7
    );
    world.pass(seconds(10));
    assert!(world.uncommitted.iter().all(|change| change.bulletin.is_none()), "it is idle");
}
