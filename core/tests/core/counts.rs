//! How hits are counted for each entry and for the cluster.

use tpucache_core::uplink::{Answer, Ask, Down, Lookups, Up};
use tpucache_core::why::Cases;
use tpucache_core::{Member, Uid};

use crate::world::{World, member, nodes, seconds};

fn ping(hits: u64) -> Up {
    Up::Ping { room: 0, lookups: Lookups { hits, ..Lookups::default() } }
}

fn counted(world: &mut World) -> Vec<(u64, u64)> {
    world.take(|node, message| match message {
        Down::Counted(lookups) => Some((node, lookups.hits)),
        _ => None,
    })
}

#[test]
fn hits_are_known_at_once_and_reach_the_log_later_and_outlive_the_leader() {
    let mut world = World::with_nodes(2);
    world.put(1, "key", 7);
    world.say(1, Up::Hits(vec![(Uid(7), 2), (Uid(8), 1)]));
    world.say(2, Up::Hits(vec![(Uid(7), 3)]));
    assert_eq!(world.call(2, Ask::Hits(None)), Some(Answer::Hits(vec![(Uid(7), 5)])));
    assert_eq!(world.catalog.hits(Uid(7)), 0);

    world.run_for(seconds(31));
    world.fail_over(1, 2, nodes([2]));
    world.link(member(2), []);
    world.say(2, Up::Hits(vec![(Uid(7), 1)]));

    assert_eq!(world.call(2, Ask::Hits(Some(Uid(7)))), Some(Answer::Hits(vec![(Uid(7), 6)])));
}

#[test]
fn each_node_is_told_the_clusters_lookups_once_and_nothing_while_it_is_idle() {
    let mut world = World::with_nodes(2);
    for (node, hits) in [(1, 4), (2, 1), (1, 4), (2, 1), (1, 4)] {
        world.say(node, ping(hits));
    }

    assert_eq!(counted(&mut world), [(1, 4), (2, 5), (1, 1)]);
}

#[test]
fn a_node_of_protocol_1_is_sent_nothing_that_it_cannot_read() {
    let mut world = World::of([member(1), Member { protocol: 1, ..member(2) }]);
    world.put(1, "key", 7);
    world.say(1, Up::Hits(vec![(Uid(7), 1)]));
    world.say(2, ping(1));
    world.run_for(seconds(31));

    assert_eq!((counted(&mut world), world.catalog.hits(Uid(7))), (vec![], 0));
    assert_eq!(Up::Hits(vec![(Uid(7), 1)]).in_protocol(1), Some(Up::Used(vec![Uid(7)])));
    assert_eq!(Up::Cases(Cases::default()).in_protocol(1), None);
}
