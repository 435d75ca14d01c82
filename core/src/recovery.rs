//! Whether a node may start a new epoch, and from whose replica.

use serde::{Deserialize, Serialize};

use crate::greeting::Seniority;
use crate::{Epoch, Error, Member, NodeId, Result};

/// How far a replica's log reaches. Of two in one cluster, the greater has seen more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub epoch: Epoch,
    pub term: u64,
    pub index: u64,
}

/// What one node answers when it is asked how things stand.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplicaState {
    pub member: Member,
    /// The leader that it is linked to.
    pub leader: Option<Member>,
    pub position: Option<Position>,
    /// The voters as it knows them: two sets while they are being changed.
    pub voters: Vec<Vec<NodeId>>,
    #[serde(default)]
    pub seniority: Seniority,
}

/// Picks the most advanced replica of the senior epoch, the last one of equals.
///
/// Its seniority becomes the greatest that any node of that epoch has seen.
pub fn choose_source(replicas: &[ReplicaState]) -> Result<ReplicaState> {
    let refuse = |why: String| {
        Err(Error::FailedPrecondition(format!(
            "{why}; recovery is for a quorum that is lost for good"
        )))
    };
    let epoch = |replica: &ReplicaState| replica.position.map(|position| position.epoch);
    let largest = replicas.iter().max_by_key(|it| {
        (it.position.is_some(), it.seniority.size, it.seniority.age, it.leader.is_some())
    });
    let Some(largest) = largest else { return refuse("no node answered".into()) };
    let related = replicas.iter().filter(|it| it.seniority.lineage == largest.seniority.lineage);
    if let Some(leader) = related.clone().find_map(|replica| replica.leader.as_ref()) {
        return refuse(format!("the cluster has a quorum, led by {:?}", leader.name));
    }
    let senior = related.max_by_key(|it| (it.position.is_some(), it.seniority.age, epoch(it)));
    let senior = senior.unwrap_or(largest);
    let peers = replicas.iter().filter(|replica| epoch(replica) == epoch(senior));
    let source = peers.max_by_key(|replica| replica.position).unwrap_or(senior);
    let answered = |node: &&NodeId| replicas.iter().any(|replica| replica.member.id == **node);
    let has_majority =
        |voters: &Vec<NodeId>| voters.iter().filter(answered).count() * 2 > voters.len();
    if !source.voters.is_empty() && source.voters.iter().all(has_majority) {
        return refuse("a quorum of the voters answers, and should elect a leader shortly".into());
    }
    Ok(ReplicaState { seniority: senior.seniority, ..source.clone() })
}

/// The epoch to start: the `given` one, if it is later than the source's and this node's.
pub fn next_epoch(
    source: Option<Position>,
    ours: Option<Epoch>,
    given: Option<Epoch>,
    random: u64,
) -> Result<Epoch> {
    let previous = source.map(|position| position.epoch).max(ours);
    let epoch = given.unwrap_or_else(|| Epoch::after(previous, random));
    match previous.filter(|&previous| previous >= epoch) {
        Some(later) => {
            Err(Error::FailedPrecondition(format!("a node is in epoch {later} already")))
        }
        None => Ok(epoch),
    }
}
