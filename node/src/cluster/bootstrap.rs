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
    let mut greetings = Vec::new();
    while profile.epoch().is_none() {
        let ours = profile.greeting();
        greetings = match greet_again(&peers, &ours, &greetings).await {
            Some(senior) => vec![senior],
            None => greet_seeds(&peers, &ours).await,
        };
        if !bootstrap.round(&ours, &greetings, expected) {
            tokio::time::sleep(ROUND).await;
        } else if let Err(error) = epochs.found_anew(Some(Bootstrap::name(&profile.wishes))).await {
            tracing::warn!("cannot found the cluster: {error:#}");
        }
    }
}

/// The node to which this one left the founding in the last round, if it still does. So only the
/// likely founder goes on greeting everybody.
async fn greet_again(peers: &Peers, ours: &Greeting, earlier: &[Greeting]) -> Option<Greeting> {
    let senior = earlier.iter().find(|it| ours.leaves_founding_to(it))?;
    peers.greet(&senior.member.address).await.ok().filter(|it| ours.leaves_founding_to(it))
}

/// Stops at the first node that settles the matter.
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
