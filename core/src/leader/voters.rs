//! Who should vote: stable nodes first, spread over failure domains, one change at a time.

use std::collections::BTreeSet;
use std::time::Duration;

use super::roster::{NodeState, Roster};
use crate::{NodeId, Time};

/// How long a voter may be away: enough for a restart, too short for a likely second loss.
const REPLACE_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VoterChange {
    Voters(BTreeSet<NodeId>),
    /// This voter should lead, so that the leader can stop or lose its vote.
    HandOver(NodeId),
}

pub(super) fn plan(leader: NodeId, roster: &Roster, now: Time) -> Option<VoterChange> {
    let voters = roster.voters();
    let gone = |node: &NodeId| roster.is_gone(*node, REPLACE_AFTER, now);
    let wanted = ideal(leader, roster, gone);
    let successor = || {
        let others = voters.iter().filter(|&&voter| voter != leader && roster.is_staying(voter));
        others.max_by_key(|voter| wanted.contains(voter)).map(|&voter| VoterChange::HandOver(voter))
    };
    if let Some(rescue) = rescue(leader, roster) {
        return Some(VoterChange::Voters(rescue));
    } else if let Some(hand_over) = successor().filter(|_| gone(&leader)) {
        return Some(hand_over);
    }

    // A swap trades one for one. Growing and shrinking take two, so the count stays odd, and
    // need every voter, so one that is gone is replaced first.
    let (ins, outs) = match wanted.len().cmp(&voters.len()) {
        std::cmp::Ordering::Greater if voters.len() > 1 && voters.iter().any(gone) => (1, 1),
        std::cmp::Ordering::Greater => (2, 0),
        std::cmp::Ordering::Equal => (1, 1),
        std::cmp::Ordering::Less => (0, 2),
    };
    let mut unwanted: Vec<NodeId> = voters.difference(&wanted).copied().collect();
    unwanted.sort_by_key(|voter| (!gone(voter), *voter == leader));
    unwanted.truncate(outs);
    let newcomers = wanted.iter().filter(|node| !voters.contains(node)).take(ins);
    let next: BTreeSet<NodeId> =
        voters.iter().filter(|voter| !unwanted.contains(voter)).chain(newcomers).copied().collect();

    let safe = match ins == outs && unwanted.iter().all(gone) {
        true => next.iter().filter(|&&voter| roster.is_up(voter)).count() * 2 > next.len(),
        false => next.iter().all(|&voter| roster.is_staying(voter)),
    };
    if next == *voters || !safe {
        None
    } else if voters.len() > 1 && !next.contains(&leader) {
        successor()
    } else {
        Some(VoterChange::Voters(next))
    }
}

/// The voters to change to in one step, if the stopping nodes would take the quorum with them.
///
/// One node that stays is enough for this, if need be as the only voter.
fn rescue(leader: NodeId, roster: &Roster) -> Option<BTreeSet<NodeId>> {
    let voters = roster.voters();
    let is_leaving = |node: &NodeId| roster.get(*node).is_some_and(NodeState::is_leaving);
    let lasting = voters.iter().filter(|&node| roster.is_up(*node) && !is_leaving(node));
    if !voters.iter().any(is_leaving) || lasting.count() * 2 > voters.len() {
        return None;
    }
    let mut next = ideal(leader, roster, |node| !roster.is_staying(*node));
    next.retain(|&node| roster.is_staying(node));
    if next.len() == 2 {
        // A third voter keeps the count odd. If that is the leader, no election is needed yet.
        next.extend(voters.difference(&next.clone()).min_by_key(|&&voter| voter != leader));
    }
    (!next.is_empty()).then_some(next)
}

/// The best voters to be had. The present ones win every tie, and a vote that nobody can take
/// stays with the voter that is gone, which may yet return.
fn ideal(leader: NodeId, roster: &Roster, gone: impl Fn(&NodeId) -> bool) -> BTreeSet<NodeId> {
    let voters = roster.voters();
    let mut pool: BTreeSet<NodeId> = voters.iter().copied().filter(|voter| !gone(voter)).collect();
    pool.extend(roster.staying().map(|known| known.member.id));
    let member = |node: &NodeId| roster.get(*node).map(|known| &known.member);
    let stable = |node: &NodeId| member(node).is_some_and(|member| member.stable);
    let size = match pool.iter().filter(|node| stable(node)).count() {
        5.. => 5,
        _ if pool.len() >= 3 || voters.len() >= 3 => 3,
        _ if pool.contains(&leader) => return voters.clone(),
        _ => 1,
    };

    let mut chosen = BTreeSet::new();
    while chosen.len() < size {
        let domain = |node: &NodeId| member(node).map(|member| &member.failure_domain);
        let neighbours =
            |node: &NodeId| chosen.iter().filter(|other| domain(other) == domain(node)).count();
        let rank = |node: &&NodeId| {
            (!stable(node), neighbours(node), !voters.contains(node), **node != leader)
        };
        let best =
            pool.difference(&chosen).min_by_key(rank).or_else(|| voters.difference(&chosen).next());
        let Some(&best) = best else { break };
        chosen.insert(best);
    }
    chosen
}
