use std::iter::from_fn;

use tpucache_core::node::leaving::Farewell::{self, AskToLeave, FlushBucket, HandOverHits};
use tpucache_core::node::leaving::Leaving;
use tpucache_core::node::link::Patience::UpTo;

use super::at;
use crate::world::seconds;

/// The steps of a node that is told to stop at 0 s, and takes each of them at 1 s.
fn steps(leaderless_for: u64, is_alone: bool) -> Vec<Farewell> {
    let mut leaving = Leaving::begin(seconds(leaderless_for), at(0));
    from_fn(|| leaving.next(leaderless_for == 0, is_alone, at(1))).take(9).collect()
}

#[test]
fn a_node_hands_over_its_hits_flushes_the_bucket_and_asks_to_leave() {
    let [HandOverHits, FlushBucket { until: flushed }, AskToLeave { until, .. }] =
        steps(0, false)[..]
    else {
        panic!("{:?}", steps(0, false))
    };
    assert_eq!([flushed, until], [at(5), at(9)]);
}

#[test]
fn a_lone_node_asks_nobody() {
    assert!(matches!(steps(0, true)[..], [HandOverHits, FlushBucket { .. }]));
}

#[test]
fn without_a_leader_a_node_skips_the_flush_and_waits_only_for_an_election() {
    let waits = [1, 60].map(|leaderless_for| match steps(leaderless_for, false)[..] {
        [HandOverHits, AskToLeave { patience: UpTo(span), .. }] => span,
        ref other => panic!("{other:?}"),
    });
    assert_eq!(waits, [3, 0].map(seconds));
}
