//! `--bootstrap-expect`: greets the other empty nodes, round after round, until one has founded.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tpucache_core::greeting::Greeting;
use tpucache_core::node::epochs::Bootstrap;

use super::epochs::Epochs;
use crate::peers::Peers;

const ROUND: Duration = Duration::from_millis(300);
const GREETED_AT_ONCE: usize = 32;

pub async fn found_when_enough(epochs: Arc<Epochs>, peers: Arc<Peers>, expected: usize) {
    let (profile, mut bootstrap) = (&peers.profile, Bootstrap::default());
    while profile.epoch().is_none() {
        let ours = profile.greeting();
        if !bootstrap.round(&ours, &greet_seeds(&peers, &ours).await, expected) {
            tokio::time::sleep(ROUND).await;
        } else if let Err(error) = epochs.found_anew(Some(Bootstrap::name(&profile.wishes))).await {
            tracing::warn!("cannot found the cluster: {error:#}");
        }
    }
}

/// Stops at the first node that settles the matter, so that most nodes greet only a few.
async fn greet_seeds(peers: &Peers, ours: &Greeting) -> Vec<Greeting> {
    let greet = async |address: String| peers.greet(&address).await;
    let addresses = peers.seed_addresses(usize::MAX).await;
    let mut answers = stream::iter(addresses).map(greet).buffer_unordered(GREETED_AT_ONCE);
    let mut greetings = Vec::new();
    while !greetings.last().is_some_and(|latest| ours.leaves_founding_to(latest))
        && let Some(answer) = answers.next().await
    {
        greetings.extend(answer);
    }
    greetings
}
