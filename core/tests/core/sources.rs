use tpucache_core::NodeId;
use tpucache_core::uplink::{Answer, Ask, Up};

use crate::world::*;

fn fetch(avoid: &[u64]) -> Ask {
    Ask::Source {
        digest: blob("k/1").digest,
        avoid: avoid.iter().copied().map(NodeId).collect(),
        reading: None,
    }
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
    let reading = |source| Ask::Source {
        digest: blob("k/1").digest,
        avoid: Vec::new(),
        reading: Some(NodeId(source)),
    };
    let [_, upstream, _] =
        [(3, 2), (2, 4), (5, 1)].map(|(node, source)| world.ask(node, reading(source)));
    world.say(2, Up::Ask(upstream, fetch(&[4])));
    assert_eq!(source(world.answer(upstream)), Some(1));
}
