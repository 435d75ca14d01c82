use std::collections::BTreeMap;

use tpucache_core::uplink::{Answer, Ask, Pace, Up};
use tpucache_core::{Blob, Locator, NodeId, RequestId};

use crate::world::*;

fn fetch(avoid: &[u64]) -> Ask {
    Ask::Source {
        digest: blob("k/1").digest,
        avoid: avoid.iter().copied().map(NodeId).collect(),
        reading: None,
    }
}

fn reading(source: u64) -> Ask {
    Ask::Source { digest: blob("k/1").digest, avoid: Vec::new(), reading: Some(NodeId(source)) }
}

fn source(answer: Option<Answer>) -> Option<u64> {
    if let Some(Answer::Source(member)) = answer { Some(member.id.0) } else { None }
}

#[test]
fn nodes_that_ask_together_read_from_each_other() {
    let mut world = World::with_nodes(5);
    world.put(1, "k", 1);
    assert_eq!(
        [2, 3, 4, 5].map(|node| source(world.call(node, fetch(&[])))),
        [1, 2, 3, 4].map(Some)
    );
}

#[test]
fn a_source_in_the_same_domain_is_nearer() {
    let mut world = World::of([in_domain(1, "a"), in_domain(2, "b"), in_domain(3, "b")]);
    world.put(1, "k", 1);
    world.gain(2, [blob("k/1")]);
    assert_eq!(source(world.call(3, fetch(&[]))), Some(2));
}

#[test]
fn a_node_that_changes_its_source_never_reads_from_one_behind_it() {
    let mut world = World::with_nodes(4);
    world.put(1, "k", 1);
    let [_, middle, _] = [2, 3, 4].map(|node| world.ask(node, fetch(&[])));
    world.say(3, Up::Ask(middle, fetch(&[2])));
    assert_eq!(source(world.answer(middle)), Some(1));
    world.say(3, Up::Ask(middle, fetch(&[1, 2])));
    assert_eq!(world.answer(middle), Some(Answer::Missing));
}

#[test]
fn a_partial_copy_is_no_source_once_the_last_holder_is_gone() {
    let mut world = World::with_nodes(4);
    world.put(2, "k", 1);
    world.ask(3, fetch(&[]));
    world.lose(2);
    assert_eq!(world.call(4, fetch(&[])), Some(Answer::Missing));
}

#[test]
fn the_order_of_the_replays_makes_no_cycle() {
    let mut world = World::with_nodes(5);
    world.put(1, "k", 1);
    let [_, upstream, _] =
        [(3, 2), (2, 4), (5, 1)].map(|(node, source)| world.ask(node, reading(source)));
    world.say(2, Up::Ask(upstream, fetch(&[4])));
    assert_eq!(source(world.answer(upstream)), Some(5));
}

#[test]
fn replays_that_would_close_a_circle_are_sent_elsewhere() {
    let mut world = World::with_nodes(4);
    world.put(1, "k", 1);
    let last = [(2, 4), (3, 2), (4, 3)].map(|(node, source)| world.ask(node, reading(source)))[2];
    assert_eq!(source(world.answer(last)), Some(1));
}

const CHUNKS: u64 = 320;
const FULL: u64 = 12_000_000;
const CRAWL: u64 = 200_000;

/// Node 1 holds a large blob, and all the others have asked for it, in the order of their numbers.
struct Chain {
    world: World,
    asks: BTreeMap<u64, RequestId>,
    sources: BTreeMap<u64, u64>,
}

impl Chain {
    fn of(hosts: u64) -> Chain {
        let mut world = World::with_nodes(hosts);
        let large = Blob { size: CHUNKS << 17, ..blob("k/1") };
        world.apply(put(key("k"), 1, large));
        world.gain(1, [large]);
        let asks = (2..=hosts).map(|node| (node, world.ask(node, fetch(&[])))).collect();
        let mut chain = Chain { world, asks, sources: BTreeMap::new() };
        chain.hear();
        chain
    }

    fn hear(&mut self) {
        for (&node, &id) in &self.asks {
            self.sources.extend(source(self.world.answer(id)).map(|source| (node, source)));
        }
    }

    fn report(&mut self, node: u64, chunks: u64, bytes_per_second: u64) {
        self.world.say(node, Up::Progress(self.asks[&node], Pace { chunks, bytes_per_second }));
        self.hear();
    }

    /// Each node reports so many times. Those from `first_slow` on get next to nothing.
    fn run(&mut self, reports: u64, first_slow: u64) {
        for _ in 0..reports {
            for node in Vec::from_iter(self.asks.keys().copied()) {
                let (chunks, speed) = if node < first_slow { (60, FULL) } else { (20, CRAWL) };
                self.report(node, chunks, speed);
            }
        }
    }

    fn sources(&self) -> Vec<u64> {
        self.sources.values().copied().collect()
    }

    fn most_readers(&self) -> usize {
        let readers = |node| self.sources.values().filter(|&source| source == node).count();
        self.sources.values().map(readers).max().unwrap()
    }
}

#[test]
fn a_chain_does_not_fork_while_it_has_fewer_hosts_than_the_blob_has_chunks() {
    assert_eq!(Chain::of(CHUNKS).most_readers(), 1);
}

#[test]
fn among_a_thousand_hosts_none_has_more_than_two_readers() {
    assert_eq!(Chain::of(1024).most_readers(), 2);
}

#[test]
fn the_chain_is_joined_up_around_a_link_that_crawls_and_its_ends_go_last() {
    let mut chain = Chain::of(8);
    chain.run(2, 5);
    assert_eq!(chain.sources(), [1, 2, 3, 4, 5, 6, 7], "a short lull moves nobody");
    chain.run(1, 5);
    assert_eq!(chain.sources(), [1, 2, 8, 8, 3, 6, 7]);
}

#[test]
fn a_host_that_crawls_from_the_start_at_the_head_of_the_chain_is_passed_over() {
    let mut chain = Chain::of(5);
    chain.run(3, 2);
    assert_eq!(chain.sources(), [5, 1, 3, 4]);
}

#[test]
fn a_network_that_is_slow_everywhere_keeps_its_chain() {
    let mut chain = Chain::of(16);
    chain.run(100, 2);
    assert_eq!(chain.most_readers(), 1);
}

#[test]
fn a_holder_that_crawls_is_left_for_another() {
    let mut chain = Chain::of(2);
    chain.world.link(member(3), [blob("k/1")]);
    chain.run(3, 2);
    assert_eq!(chain.sources(), [3]);
}

#[test]
fn the_reader_of_a_failed_node_takes_its_place_before_the_leader_misses_that_node() {
    let mut chain = Chain::of(6);
    chain.world.say(5, Up::Ask(chain.asks[&5], fetch(&[4, 4])));
    chain.hear();
    assert_eq!(chain.sources[&5], 3);
}

#[test]
fn a_blob_that_waits_for_its_sync_can_be_fetched_but_is_no_second_copy() {
    let mut chain = Chain::of(3);
    chain.report(2, CHUNKS, 0);
    let world = &mut chain.world;
    assert_eq!(world.call(1, Ask::Durable(tpucache_core::Uid(1))), None);

    world.lose(1);
    let found = world.call(3, Ask::Resolve(Locator::Key(key("k"))));
    assert!(matches!(found, Some(Answer::Found(_))));
    world.say(3, Up::Ask(chain.asks[&3], fetch(&[])));
    assert_eq!(source(world.answer(chain.asks[&3])), Some(2));
}
