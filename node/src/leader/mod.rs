//! What a node does while it leads: the I/O around the core's `Leader`.

mod feed;
mod lookout;
mod reseat;
mod tenure;
mod uplinks;

use std::sync::Arc;
use std::time::Duration;

use openraft::ServerState;
use openraft::async_runtime::WatchReceiver;
use tpucache_core::catalog::{BucketCommand, Change, Command};

pub use self::lookout::{greet_contacts, greet_seeds};
pub use self::tenure::Tenure;
pub use self::uplinks::{Door, answer_knock, serve_own_uplink};
use crate::bucket::{self, Bucket};
use crate::node::{Node, now};
use crate::raft::Consensus;

const RETRY: Duration = Duration::from_millis(20);

/// Holds one tenure after another for as long as Raft lets it, until the epoch is over.
pub async fn lead_when_elected(node: Arc<Node>, consensus: Arc<Consensus>) {
    let lead = async {
        let mut server = consensus.raft.server_metrics();
        loop {
            let (leads, votes, voted) = {
                let server = server.borrow_and_update();
                let [votes, voted] =
                    [&server.membership_config, &server.committed_membership_config]
                        .map(|membership| membership.voter_ids().any(|id| id == node.me.id));
                (server.state == ServerState::Leader, votes, voted)
            };
            // Raft's clock ticks a dozen times a second, and a mirror has no election to time.
            consensus.raft.runtime_config().tick(votes || voted);
            if leads && votes {
                hold_tenure(&node, &consensus).await;
                tokio::time::sleep(RETRY).await;
            } else if server.changed().await.is_err() {
                return;
            }
        }
    };
    consensus.over.run_until_cancelled(lead).await;
}

async fn hold_tenure(node: &Arc<Node>, consensus: &Arc<Consensus>) {
    // Once this is applied, so is all that any earlier leader or tenure will ever commit.
    let Ok(opening) = consensus.raft.write_blank().await else { return };
    node.replica.reach(opening.log_id.index).await;
    if node.cluster.is_superseded() || !attach_bucket(node, consensus).await {
        return;
    }
    let (tenure, proposals, recalls) = Tenure::begin(node, consensus, opening.log_id);
    tracing::info!(term = opening.log_id.leader_id.term, "leading");
    let successor = {
        let _in_office = tenure.in_office(node);
        // The tenure's own, slower clock sends the heartbeats.
        consensus.raft.runtime_config().tick(false);
        tokio::select! {
            why = tenure.keep_time() => Err(why),
            why = tenure.propose(proposals) => Err(why),
            ((), never) = futures::future::join(lookout::announce(node, &tenure), lookout::look_for_newer_epochs(node, &tenure)) => match never {},
            never = Box::pin(bucket::keep_in_step(node, &tenure, recalls)) => match never {},
            successor = reseat::keep_voters(&tenure) => Ok(successor),
        }
    };
    consensus.raft.runtime_config().tick(true);
    match successor {
        Ok(successor) => reseat::hand_over(consensus, successor).await,
        Err(why) => tracing::info!("no longer leading: {why}"),
    }
}

/// The cluster's bucket is its leader's, if that has one. This comes before any ask is heard, so that no
/// fingerprint is taken before the bucket's have been read.
async fn attach_bucket(node: &Node, consensus: &Consensus) -> bool {
    let url = node.bucket.as_ref().map(Bucket::url);
    if url.is_none() || node.replica.read().backlog().url() == url {
        return true;
    }
    tracing::info!(url, "changing the cluster's object store");
    let command = Command::Bucket(BucketCommand::Attach(url.map(Into::into)));
    consensus.raft.client_write(Change { ticket: None, at: now(), command }).await.is_ok()
}
