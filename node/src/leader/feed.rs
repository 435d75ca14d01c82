//! Keeps a mirror's replica up to date, without making it a member of Raft.
//!
//! The feed sends committed entries as ordinary Raft messages, so a mirror stores its replica
//! just as a voter does, and can become one at once. It reads from the leader's log and buffers
//! nothing: a mirror that falls behind the log is sent a snapshot.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{AppendEntriesRequest, AppendError};
use tpucache_core::NodeId;

use super::tenure::Tenure;
use crate::raft::{LEASE, LogId, Peer, Vote};
use crate::seams::clock::beat;

const RETRY: Duration = Duration::from_millis(250);
/// A node can keep its uplink while nobody can dial it, so an idle feed is tried too.
const CHECK_EVERY: Duration = Duration::from_secs(5);
const FAILED_CHECKS: u32 = 2;

/// Returns only if the node cannot be reached.
pub(super) async fn run(tenure: &Tenure, mirror: NodeId, mut peer: Peer) -> io::Error {
    let (mut server, mut checks) = (tenure.consensus.raft.server_metrics(), beat(CHECK_EVERY));
    let mut failures = 0;
    loop {
        match peer.applied().await {
            Err(error) if failures + 1 == FAILED_CHECKS => return error,
            Err(_) => failures += 1,
            // Raft itself replicates to a member.
            Ok(_) if server.borrow_and_update().membership_config.get_node(&mirror).is_some() => {
                failures = 0;
                tokio::select! {
                    Ok(()) = server.changed() => continue,
                    _ = checks.tick() => continue,
                }
            }
            Ok(reached) => {
                failures = 0;
                let Err(error) = feed(tenure, mirror, &mut peer, reached).await else {
                    continue;
                };
                tracing::debug!(%mirror, "the feed broke off: {error:#}");
            }
        }
        tokio::time::sleep(RETRY).await;
    }
}

/// Returns when the mirror has become a member.
async fn feed(
    tenure: &Tenure,
    mirror: NodeId,
    peer: &mut Peer,
    mut reached: Option<LogId>,
) -> Result<()> {
    let (consensus, mut checks) = (&tenure.consensus, beat(CHECK_EVERY));
    loop {
        tokio::select! {
            biased;
            () = tenure.replica.reach(reached.next_index()) => {}
            _ = checks.tick() => {
                peer.applied().await?;
                continue;
            }
        }
        if consensus.membership().get_node(&mirror).is_some() {
            return Ok(());
        }
        let applied = tenure.replica.applied().context("the epoch is over")?;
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
                    Ok(accepted) => accepted,
                    Err(AppendError::HigherVote(vote)) => return outvoted(tenure, vote).await,
                    Err(conflict) => bail!("the mirror answered {conflict}"),
                }
            }
            None => send_snapshot(tenure, peer).await?,
        };
    }
}

async fn send_snapshot(tenure: &Tenure, peer: &mut Peer) -> Result<Option<LogId>> {
    let (_turn, snapshot) = tenure.snapshot().await?;
    let last = snapshot.meta.last_log_id;
    match peer.install(tenure.vote, snapshot).await? {
        vote if vote > tenure.vote => outvoted(tenure, vote).await.map(|()| None),
        _ => Ok(last),
    }
}

/// A former voter that once stood and lost keeps its higher term, and ignores this one.
async fn outvoted(tenure: &Tenure, vote: Vote) -> Result<()> {
    // If another node does lead, this never returns, and the tenure ends.
    tokio::time::sleep(LEASE).await;
    tenure.confirmed().await;
    tracing::info!("standing again, to get past a mirror's term {}", vote.leader_id.term);
    tenure.consensus.raft.trigger().elect(false).await?;
    bail!("the mirror is in a later term")
}
