//! Whether a node may start a new epoch, and from whose replica.

use serde::{Deserialize, Serialize};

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
pub struct Testimony {
    pub member: Member,
    /// The leader that it is linked to.
    pub leader: Option<Member>,
    pub position: Option<Position>,
    /// The voters as it knows them: two sets while they are being changed.
    pub voters: Vec<Vec<NodeId>>,
}

/// Picks the most advanced replica among the nodes that answered, the last one of equals.
pub fn choose_source(witnesses: &[Testimony]) -> Result<&Testimony> {
    let refuse = |why: String| {
        Err(Error::FailedPrecondition(format!(
            "{why}; recovery is for a quorum that is lost for good"
        )))
    };
    if let Some(leader) = witnesses.iter().find_map(|witness| witness.leader.as_ref()) {
        return refuse(format!("the cluster has a quorum, led by {:?}", leader.name));
    }
    let Some(source) = witnesses.iter().max_by_key(|witness| witness.position) else {
        return refuse("no node answered".into());
    };
    let answered = |node: &&NodeId| witnesses.iter().any(|witness| witness.member.id == **node);
    let has_majority =
        |voters: &Vec<NodeId>| voters.iter().filter(answered).count() * 2 > voters.len();
    if !source.voters.is_empty() && source.voters.iter().all(has_majority) {
        return refuse("a quorum of the voters answers, and should elect a leader shortly".into());
    }
    Ok(source)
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
