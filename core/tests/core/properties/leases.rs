//! One worker at a time compiles a key, and nobody waits for a worker that is not compiling.

use proptest::prelude::*;
use proptest::sample::Index;
use tpucache_core::uplink::{Answer, Ask, Up};
use tpucache_core::{Locator, Uid};

use super::{Asks, history, pick, replay_order};
use crate::leases::claim;
use crate::world::{World, key, member, nodes};

const NODES: u64 = 4;
const KEYS: [&str; 2] = ["j", "k"];

#[derive(Clone, Debug)]
enum Event {
    Claim(u64, &'static str),
    Die(Index),
    Release(Index),
    Put(u64, &'static str),
    /// The node comes back at once, without its workers and its blobs.
    LoseNode(u64),
    NewLeader(Vec<u64>),
}

fn any_event() -> impl Strategy<Value = Event> {
    let node_and_key = || (1..=NODES, prop::sample::select(&KEYS[..]));
    prop_oneof![
        10 => node_and_key().prop_map(|(node, name)| Event::Claim(node, name)),
        3 => any::<Index>().prop_map(Event::Die),
        1 => any::<Index>().prop_map(Event::Release),
        1 => node_and_key().prop_map(|(node, name)| Event::Put(node, name)),
        2 => (2..=NODES).prop_map(Event::LoseNode),
        1 => replay_order(NODES).prop_map(Event::NewLeader),
    ]
}

fn handle(world: &mut World, asks: &mut Asks, event: Event, uid: Uid) {
    match event {
        Event::Claim(node, name) => drop(asks.make(world, node, claim(name, false))),
        Event::Die(index) => {
            pick(index, asks.ids()).into_iter().for_each(|id| asks.end(world, id, Up::Withdraw));
        }
        Event::Release(index) => {
            pick(index, asks.ids()).into_iter().for_each(|id| asks.end(world, id, Up::Release));
        }
        Event::Put(node, name) => drop(world.put(node, name, uid.0)),
        Event::LoseNode(node) => {
            asks.0.retain(|_, (of, _)| *of != node);
            world.lose(node);
            world.link(member(node), []);
        }
        Event::NewLeader(order) => {
            world.fail_over(1, 1, nodes([1]));
            order.into_iter().for_each(|node| world.replay(member(node), [], asks.of(node)));
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_key_that_is_claimed_has_just_one_holder(events in history(any_event())) {
        let (world, asks) = (&mut World::with_nodes(NODES), &mut Asks::default());
        for (uid, event) in (1..).map(Uid).zip(events) {
            handle(world, asks, event, uid);
            for (_, ask, answer) in asks.hear(world) {
                if let (Ask::Claim(claim), Answer::Found(uid)) = (ask, answer) {
                    let entry = world.catalog.entries().find(&Locator::Key(claim.key));
                    prop_assert_eq!(entry.map(|entry| entry.uid), Some(uid));
                }
            }
            for name in KEYS {
                let granted = Vec::from_iter(asks.0.values().filter_map(|(_, ask)| match ask {
                    Ask::Claim(claim) if claim.key == key(name) => Some(claim.granted),
                    _ => None,
                }));
                let holders = granted.iter().filter(|&&granted| granted).count();
                prop_assert_eq!(holders, granted.len().min(1), "of {} claims on {}", granted.len(), name);
            }
        }
    }
}
