//! Calls on absent nodes, which may still follow a lost leader or be in another epoch.
//!
//! A node with a leader asks nobody else, so without this two epochs could live side by side.

use std::convert::Infallible;
use std::time::Duration;

use futures::{StreamExt, stream};
use tpucache_core::Member;

use super::tenure::Tenure;
use crate::peers::{Peers, Purpose};
use crate::seams::clock::beat;
use crate::seams::random;

const ANNOUNCE_AFTER: Duration = Duration::from_millis(50);
const ANNOUNCED_AT_ONCE: usize = 256;
const GREET_EVERY: Duration = Duration::from_secs(1);
const GREETED_AT_ONCE: usize = 8;
/// The `--join` addresses are mostly of nodes that are up, so they are tried less often.
const SEEDS_EVERY_NTH: u32 = 5;

pub(super) async fn keep_greeting(peers: &Peers, tenure: &Tenure) -> Infallible {
    let (mut round, mut rounds) = (0_u32, beat(GREET_EVERY));
    loop {
        let absent = tenure.inspect(|leader| {
            random::sample(leader.absentees().map(|it| it.address.clone()), GREETED_AT_ONCE)
        });
        peers.greet_all(absent).await;
        if round.is_multiple_of(SEEDS_EVERY_NTH) {
            peers.greet_seeds().await;
        }
        round = round.wrapping_add(1);
        rounds.tick().await;
    }
}

/// Nodes whose leader vanished without a word would otherwise wait out its silence.
pub(super) async fn announce(peers: &Peers, tenure: &Tenure) {
    tokio::time::sleep(ANNOUNCE_AFTER).await;
    let absent: Vec<Member> = tenure.inspect(|leader| leader.absentees().cloned().collect());
    let purpose = Purpose::Announce(tenure.consensus.epoch);
    let tell = async |member| drop(peers.dial(&member, purpose).await);
    stream::iter(absent).for_each_concurrent(ANNOUNCED_AT_ONCE, tell).await;
}
