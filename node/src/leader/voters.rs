//! Carries out the voter planner's decisions.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use openraft::{ChangeMembers, EmptyNode, LogIdOptionExt};
use tpucache_core::NodeId;
use tpucache_core::leader::{Leader, Step, VoterChange};

use super::tenure::Tenure;
use crate::raft::{Consensus, LEASE};
use crate::seams::clock::beat;

const REPLAN_EVERY: Duration = Duration::from_secs(1);
const CATCH_UP_WITHIN: Duration = Duration::from_secs(5);

/// Returns the voter that should lead instead, if it comes to that.
pub(super) async fn keep_voters(tenure: &Tenure) -> NodeId {
    let consensus = &tenure.consensus;
    let (mut told, mut replans) = (None, beat(REPLAN_EVERY));
    loop {
        let change = match finish_interrupted_change(consensus).await {
            Ok(()) => {
                let voters = consensus.voters();
                if told.replace(voters.clone()).as_ref() != Some(&voters) {
                    tenure.step(|leader, step| leader.voters_changed(voters, step));
                }
                match tenure.query(plan).flatten() {
                    Some(VoterChange::HandOver(successor)) => return successor,
                    Some(VoterChange::Voters(voters)) => {
                        set_voters(consensus, voters).await.map(|()| true)
                    }
                    None => Ok(false),
                }
            }
            Err(error) => Err(error),
        };
        if !change
            .inspect_err(|error| tracing::warn!("cannot change the voters: {error:#}"))
            .unwrap_or(false)
        {
            tokio::select! {
                _ = replans.tick() => {}
                () = tenure.replan.notified() => {}
            }
        }
    }
}

fn plan(leader: &mut Leader, step: &mut Step) -> Option<VoterChange> {
    let next = leader.next_voter_change(step.now());
    leader.set_changing_voters(next.is_some());
    next
}

/// Newcomers learn first, so that a node which cannot keep up never counts towards a quorum.
async fn set_voters(consensus: &Consensus, voters: BTreeSet<NodeId>) -> Result<()> {
    let newcomers = &voters - &consensus.voters();
    let learners = newcomers.iter().map(|&node| (node, EmptyNode::new())).collect();
    let added = consensus
        .raft
        .change_membership(ChangeMembers::AddNodes(learners), true)
        .await?
        .log_id
        .index;
    let caught_up = |metrics: &openraft::RaftMetrics<_>| {
        let matched = |node| {
            metrics
                .replication
                .as_ref()
                .and_then(|progress| progress.get(node))
                .and_then(|id| id.index())
        };
        newcomers.iter().all(|node| matched(node) >= Some(added))
    };
    let wait = consensus.raft.wait(Some(CATCH_UP_WITHIN));
    wait.metrics(caught_up, "new voters").await.ok().context("a new voter did not catch up")?;
    consensus.raft.change_membership(voters.clone(), false).await?;
    tracing::info!(
        "the voters are now {}",
        voters.iter().map(NodeId::to_string).collect::<Vec<_>>().join(", ")
    );
    Ok(())
}

/// A leader that died, or a newcomer that did, leaves a joint membership or learners behind.
async fn finish_interrupted_change(consensus: &Consensus) -> Result<()> {
    if let [_, .., target] = consensus.membership().get_joint_config().as_slice() {
        consensus.raft.change_membership(target.clone(), false).await?;
    }
    let learners: BTreeSet<NodeId> =
        consensus.membership().membership().non_write_voter_ids().collect();
    if !learners.is_empty() {
        consensus.raft.change_membership(ChangeMembers::RemoveNodes(learners), false).await?;
    }
    Ok(())
}

/// Call this only after the tenure, since a transfer voids the lease that its reads rely on.
pub(super) async fn hand_over(consensus: &Consensus, successor: NodeId) {
    tracing::info!(%successor, "handing over the leadership");
    if consensus.raft.trigger().transfer_leader(successor).await.is_ok() {
        let wait = consensus.raft.wait(Some(2 * LEASE));
        drop(wait.metrics(|metrics| !metrics.state.is_leader(), "a successor").await);
    }
}
