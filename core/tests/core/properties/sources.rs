//! Downloads never wait for each other in a circle, and one of them reads the bucket for all.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use proptest::prelude::*;
use proptest::sample::Index;
use tpucache_core::catalog::{BucketCommand, Command};
use tpucache_core::uplink::{Answer, Ask, Pace, Up};
use tpucache_core::{NodeId, RequestId};

use super::{Asks, apply, history, pick, replay_order};
use crate::world::{World, blob, key, member, nodes, put};

const NODES: u64 = 8;

#[derive(Clone, Debug)]
enum Event {
    Start(u64),
    /// A download leaves its source for another.
    Switch(Index),
    /// A download says three times over that it gets so many bytes a second.
    Report(Index, u64),
    Finish(Index),
    /// The node comes back at once, and empty.
    Wipe(u64),
    NewLeader(Vec<u64>),
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        6 => (1..=NODES).prop_map(Event::Start),
        3 => any::<Index>().prop_map(Event::Switch),
        4 => (any::<Index>(), prop_oneof![Just(0), Just(10_000_000)])
            .prop_map(|(index, speed)| Event::Report(index, speed)),
        1 => any::<Index>().prop_map(Event::Finish),
        1 => (2..=NODES).prop_map(Event::Wipe),
        1 => replay_order(NODES).prop_map(Event::NewLeader),
    ]
}

fn fetch(avoid: Vec<NodeId>) -> Ask {
    Ask::Source { digest: blob("a").digest, avoid, reading: None }
}

struct Spread {
    world: World,
    asks: Asks,
    holders: BTreeSet<u64>,
    /// What each download was last told to read. `None` is the bucket.
    reading: BTreeMap<u64, Option<u64>>,
}

impl Spread {
    fn new(holders: BTreeSet<u64>, in_bucket: bool) -> Spread {
        let mut world = World::with_nodes(NODES);
        let catalog = &mut world.catalog;
        let url = in_bucket.then(|| "file:///bucket".into());
        apply(catalog, Command::Bucket(BucketCommand::Attach(url)));
        apply(catalog, put(key("k"), 1, blob("a")));
        let chores = catalog.backlog().starting(Bound::Unbounded);
        let chores = chores.map(|(chore, serial)| (chore.clone(), serial)).collect();
        apply(catalog, Command::Bucket(BucketCommand::Followed(chores)));
        holders.iter().for_each(|&node| world.gain(node, [blob("a")]));
        Spread { world, asks: Asks::default(), holders, reading: BTreeMap::new() }
    }

    fn download(&self, node: u64) -> Option<RequestId> {
        self.asks.of(node).first().map(|&(id, _)| id)
    }

    fn switch(&mut self, node: u64) {
        let avoid = Vec::from_iter(self.reading.remove(&node).flatten().map(NodeId));
        let id = self.download(node).expect("it is reading");
        self.asks.amend(&mut self.world, id, |ask| *ask = fetch(avoid));
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Start(node) if self.holders.contains(&node) || self.download(node).is_some() => {
            }
            Event::Start(node) => drop(self.asks.make(&mut self.world, node, fetch(Vec::new()))),
            Event::Switch(index) => {
                pick(index, self.reading.keys().copied())
                    .into_iter()
                    .for_each(|it| self.switch(it));
            }
            Event::Report(index, bytes_per_second) => {
                let Some(node) = pick(index, self.reading.keys().copied()) else { return };
                let id = self.download(node).expect("it is reading");
                let report = Up::Progress(id, Pace { chunks: 1, bytes_per_second });
                (0..3).for_each(|_| self.world.say(node, report.clone()));
            }
            Event::Finish(index) => {
                let is_whole =
                    |source: &Option<u64>| source.is_none_or(|it| self.holders.contains(&it));
                let able = self.reading.iter().filter(|(_, source)| is_whole(source));
                let Some(node) = pick(index, able.map(|(&node, _)| node)) else { return };
                self.holders.insert(node);
                self.world.gain(node, [blob("a")]);
                let id = self.download(node).expect("it is reading");
                self.asks.end(&mut self.world, id, Up::Withdraw);
            }
            Event::Wipe(node) => {
                self.holders.remove(&node);
                self.asks.0.retain(|_, (of, _)| *of != node);
                self.world.lose(node);
                self.world.link(member(node), []);
            }
            Event::NewLeader(order) => {
                self.world.fail_over(1, 1, nodes([1]));
                for node in order {
                    let held = self.holders.contains(&node).then(|| blob("a"));
                    self.world.replay(member(node), held, self.asks.of(node));
                }
            }
        }
        self.hear();
        // A node notices that its source has stopped downloading, and asks again.
        while let Some(node) = self.stranded() {
            self.switch(node);
            self.hear();
        }
    }

    fn stranded(&self) -> Option<u64> {
        let is_dry = |node| !self.holders.contains(&node) && !self.reading.contains_key(&node);
        self.reading.iter().find(|(_, source)| source.is_some_and(is_dry)).map(|(&node, _)| node)
    }

    fn hear(&mut self) {
        for (id, _, answer) in self.asks.hear(&mut self.world) {
            let source = match answer {
                Answer::Source(source) => Some(source.id.0),
                _ => None,
            };
            self.reading.extend(self.asks.0.get(&id).map(|&(node, _)| (node, source)));
        }
        self.reading.retain(|&node, _| !self.asks.of(node).is_empty());
        for &node in self.reading.keys() {
            let chain = std::iter::successors(Some(node), |node| *self.reading.get(node)?);
            assert!(chain.take(2 * NODES as usize).count() <= NODES as usize, "{:?}", self.reading);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, ..crate::seeded() })]

    #[test]
    fn every_chain_of_downloads_ends_at_a_whole_copy(
        holders in prop::collection::btree_set(1..=NODES, 0..3),
        in_bucket: bool,
        events in history(any_event()),
    ) {
        let mut spread = Spread::new(holders, in_bucket);
        for event in events {
            spread.handle(event);
            prop_assert_eq!(spread.reading.len(), spread.asks.0.len(), "a download has no source");
        }
    }

    #[test]
    fn one_download_reads_the_bucket_in_whatever_order_nodes_ask_and_replay(
        askers in replay_order(NODES),
        replays in replay_order(NODES),
        before_the_new_leader in 0..=NODES as usize,
    ) {
        let mut events = Vec::from_iter(askers.into_iter().map(Event::Start));
        events.insert(before_the_new_leader, Event::NewLeader(replays));
        let mut spread = Spread::new(BTreeSet::new(), true);
        events.into_iter().for_each(|event| spread.handle(event));

        prop_assert_eq!(spread.reading.len() as u64, NODES);
        prop_assert_eq!(spread.reading.values().filter(|source| source.is_none()).count(), 1);
    }
}
