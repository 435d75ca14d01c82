//! Keeps a mirror's replica up to date, without making it a member of Raft.
//!
//! The feed sends committed entries as ordinary Raft messages, so a mirror stores its replica
//! just as a voter does, and can become one at once. It reads from the leader's log and buffers
//! nothing: a mirror that falls behind the log is sent a snapshot.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse};
use tpucache_core::NodeId;

use super::Tenure;
use crate::node::Node;
use crate::raft::{LogId, Peer, Vote};

const RETRY: Duration = Duration::from_millis(250);

pub(super) async fn run(
    tenure: &Tenure,
    node: &Node,
    mirror: NodeId,
    mut peer: Peer,
) -> Infallible {
    let mut server = tenure.consensus.raft.server_metrics();
    loop {
        if server.borrow_and_update().membership_config.get_node(&mirror).is_some() {
            // Raft itself replicates to it, for now.
            if server.changed().await.is_err() {
                return std::future::pending().await;
            }
        } else if let Err(error) = feed(tenure, node, mirror, &mut peer).await {
            tracing::debug!(%mirror, "the feed broke off: {error:#}");
            tokio::time::sleep(RETRY).await;
        }
    }
}

/// Returns when the mirror has become a member.
async fn feed(tenure: &Tenure, node: &Node, mirror: NodeId, peer: &mut Peer) -> Result<()> {
    let consensus = &tenure.consensus;
    let mut reached = peer.applied().await?;
    loop {
        node.replica.reach(reached.next_index()).await;
        if consensus.membership().get_node(&mirror).is_some() {
            return Ok(());
        }
        let applied = node.replica.applied().context("the epoch is over")?;
        reached = match consensus.log.batch(reached.next_index(), applied + 1) {
            Some(entries) => {
                let last = entries.last().map(|entry| entry.log_id).or(reached);
                let request = AppendEntriesRequest {
                    vote: tenure.vote,
                    prev_log_id: reached,
                    entries,
                    leader_commit: last,
                };
                match peer.append(request).await? {
                    AppendEntriesResponse::Success => last,
                    AppendEntriesResponse::HigherVote(vote) => return outvoted(tenure, vote).await,
                    other => bail!("the mirror answered {other}"),
                }
            }
            None => send_snapshot(tenure, peer).await?,
        };
    }
}

async fn send_snapshot(tenure: &Tenure, peer: &mut Peer) -> Result<Option<LogId>> {
    let _turn = tenure.snapshot_sends.acquire().await?;
    let snapshot = tenure.consensus.raft.get_snapshot().await?;
    let snapshot = snapshot.context("every epoch begins with a snapshot")?;
    let last = snapshot.meta.last_log_id;
    match peer.install(tenure.vote, snapshot).await?.vote {
        vote if vote > tenure.vote => outvoted(tenure, vote).await.map(|()| None),
        _ => Ok(last),
    }
}

/// A former voter that once stood and lost keeps its higher term, and ignores this one.
async fn outvoted(tenure: &Tenure, vote: Vote) -> Result<()> {
    // If another node does lead, this never returns, and the tenure ends.
    tokio::time::sleep(crate::raft::LEASE).await;
    tenure.confirmed().await;
    tracing::info!("standing again, to get past a mirror's term {}", vote.leader_id.term);
    tenure.consensus.raft.trigger().elect(false).await?;
    bail!("the mirror is in a later term")
}
