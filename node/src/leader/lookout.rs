//! Calls on absent nodes, which may still follow a lost leader or have gone on to a newer epoch.
//!
//! A node with a leader asks nobody else, so without this two epochs could live side by side.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use rand::seq::IteratorRandom;
use tpucache_core::Member;

use super::Tenure;
use crate::node::{Node, beat};
use crate::peer::{self, Purpose};

const ANNOUNCE_AFTER: Duration = Duration::from_millis(50);
const ANNOUNCED_AT_ONCE: usize = 256;
const GREET_EVERY: Duration = Duration::from_secs(1);
const GREETED_AT_ONCE: usize = 8;
/// The `--join` addresses are mostly of nodes that are up, so they are tried less often.
const SEEDS_EVERY_NTH: u32 = 5;

pub(super) async fn look_for_newer_epochs(node: &Node, tenure: &Tenure) -> Infallible {
    let (mut round, mut rounds) = (0_u32, beat(GREET_EVERY));
    loop {
        let absent = tenure.inspect(|leader| {
            leader
                .absentees()
                .map(|member| member.address.clone())
                .sample(&mut rand::rng(), GREETED_AT_ONCE)
        });
        greet(node, absent).await;
        if round.is_multiple_of(SEEDS_EVERY_NTH) {
            greet_seeds(node).await;
        }
        round = round.wrapping_add(1);
        rounds.tick().await;
    }
}

/// Nodes whose leader vanished without a word would otherwise wait out its silence.
pub(super) async fn announce(node: &Node, tenure: &Tenure) {
    tokio::time::sleep(ANNOUNCE_AFTER).await;
    let absent: Vec<Member> = tenure.inspect(|leader| leader.absentees().cloned().collect());
    let purpose = Purpose::Announce(tenure.consensus.epoch);
    let tell = async |member| drop(peer::dial(node, &member, purpose).await);
    stream::iter(absent).for_each_concurrent(ANNOUNCED_AT_ONCE, tell).await;
}

pub async fn greet_seeds(node: &Node) {
    let resolved = join_all(node.config.join.iter().cloned().map(peer::resolve)).await;
    greet(node, resolved.into_iter().flatten().flatten().collect()).await;
}

/// For a node that is starting, before it can bring an old epoch back to life.
pub async fn greet_contacts(node: &Node) {
    let addresses = {
        let contacts = node.contacts.borrow();
        let others = contacts.iter().filter(|contact| contact.member.id != node.me.id);
        others
            .map(|contact| contact.member.address.clone())
            .sample(&mut rand::rng(), 4 * GREETED_AT_ONCE)
    };
    tokio::join!(greet(node, addresses), greet_seeds(node));
}

async fn greet(node: &Node, addresses: Vec<String>) {
    join_all(
        addresses.iter().map(|address| peer::dial_address(node, address, None, Purpose::Greet)),
    )
    .await;
}
