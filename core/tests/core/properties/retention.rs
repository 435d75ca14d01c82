//! An entry stays while it is used and held, or pinned, and goes soon after it is neither.

use std::time::Duration;

use proptest::prelude::*;
use tpucache_core::catalog::Command;
use tpucache_core::uplink::{Ask, Up};
use tpucache_core::{Blob, BlobIds, Time, Uid};

use super::replay_order;
use crate::world::{TIME_TO_LIVE, World, blob, key, member, nodes, put, seconds};

const NODES: u64 = 3;
/// One for each node, which alone holds it.
const KEYS: [&str; NODES as usize] = ["a", "b", "c"];
/// Time for two sweeps.
const SOON: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
enum Event {
    Use(usize),
    Pin(usize, bool),
    Evict(usize),
    /// Its holder is gone for a while, but for less than it takes to be forgotten.
    Away(usize),
    NewLeader(Vec<u64>),
    Idle(Duration),
}

fn any_event() -> impl Strategy<Value = Event> {
    let entry = || 0..KEYS.len();
    prop_oneof![
        8 => entry().prop_map(Event::Use),
        4 => (entry(), any::<bool>()).prop_map(|(entry, pinned)| Event::Pin(entry, pinned)),
        1 => entry().prop_map(Event::Evict),
        2 => (1..KEYS.len()).prop_map(Event::Away),
        2 => replay_order(NODES).prop_map(Event::NewLeader),
        6 => (0..TIME_TO_LIVE.as_secs() / 2).prop_map(|span| Event::Idle(seconds(span))),
    ]
}

struct Facts {
    used: Time,
    pinned: bool,
    held: Option<Blob>,
}

fn holder(entry: usize) -> u64 {
    entry as u64 + 1
}

fn handle(world: &mut World, facts: &mut [Facts], event: Event) {
    match event {
        Event::Use(entry) => {
            world.say(holder(entry), Up::Hits(vec![(Uid(holder(entry)), 1)]));
            facts[entry].used = world.now;
        }
        Event::Pin(entry, pinned) => {
            world.call(1, Ask::Change(Command::Pin { key: key(KEYS[entry]), pinned }));
            (facts[entry].pinned, facts[entry].used) = (pinned, world.now);
        }
        Event::Evict(entry) => {
            let blob_id =
                facts[entry].held.take().and_then(|it| world.catalog.blobs().id_of(it.digest));
            let lost = BlobIds::from_iter(blob_id);
            world.say(holder(entry), Up::Holdings { gained: BlobIds::new(), lost });
        }
        Event::Away(entry) => {
            world.lose(holder(entry));
            world.run_for(2 * SOON);
            world.link(member(holder(entry)), facts[entry].held);
        }
        Event::NewLeader(order) => {
            world.fail_over(1, 1, nodes([1]));
            for node in order {
                world.run_for(SOON);
                world.link(member(node), facts[node as usize - 1].held);
            }
        }
        Event::Idle(span) => world.now = world.now + span,
    }
    world.run_for(SOON);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn an_entry_goes_neither_early_nor_late(events in prop::collection::vec(any_event(), 0..30)) {
        let world = &mut World::with_nodes(NODES);
        let mut facts = Vec::new();
        for (node, name) in (1..).zip(KEYS) {
            world.call(node, Ask::Change(put(key(name), node, blob(name))));
            facts.push(Facts { used: world.now, pinned: false, held: Some(blob(name)) });
        }
        for event in events {
            let before = Vec::from_iter(KEYS.map(|name| world.keys().contains(&name)));
            handle(world, &mut facts, event);
            for ((name, facts), _) in KEYS.iter().zip(&facts).zip(before).filter(|(_, was)| *was) {
                let (unused, listed) = (world.now.since(facts.used), world.keys().contains(name));
                if facts.pinned || (facts.held.is_some() && unused <= TIME_TO_LIVE) {
                    prop_assert!(listed, "{} went early", name);
                } else if facts.held.is_none() || unused > TIME_TO_LIVE.mul_f64(1.1) + SOON {
                    prop_assert!(!listed, "{} is still there", name);
                }
            }
        }
    }
}
