//! What two nodes tell each other as a link opens, and what each must make of it.
//!
//! Two epochs of one cluster can come to exist side by side: after a recovery, a restore drill or
//! the founding by a wiped host. The junior one's nodes then move to the senior one. An epoch that
//! has kept its quorum has been led for longer than any that was split off it, so it is the senior.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ClusterId, Epoch, Member, OLDEST_PROTOCOL, Time};

/// A node that lost its leader more recently than this may only be in an election.
pub const ELECTION: Duration = Duration::from_secs(2);
/// A node without a leader leaves even a senior epoch after so long, if it can bring its entries.
const PATIENCE: Duration = Duration::from_secs(15);
/// The same, if what only it has seen would be lost.
const PATIENCE_BEFORE_A_LOSS: Duration = Duration::from_secs(600);

#[derive(Clone, Serialize, Deserialize)]
pub struct Greeting {
    pub member: Member,
    /// Absent until the node has joined a cluster.
    pub of: Option<(ClusterId, Epoch)>,
    #[serde(default)]
    pub seniority: Seniority,
    /// The leader that the node is linked to.
    #[serde(default)]
    pub leader: Option<Member>,
    /// The index of the last entry in its log.
    #[serde(default)]
    pub logged: Option<u64>,
    /// Whether it has `--bootstrap-expect`.
    #[serde(default)]
    pub bootstraps: bool,
}

/// What speaks for a node's epoch against another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seniority {
    /// Drawn when a cluster is founded from nothing, and handed down by every recovery.
    pub lineage: u64,
    pub size: Size,
    /// How long the lineage has had a leader, up to this epoch's last sign of one.
    pub age: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Size {
    /// A lone node on a directory that `run` made, which has been told to join others.
    Movable,
    Alone,
    #[default]
    Several,
}

/// As what a node is admitted to an epoch that it moves to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    /// The epoch succeeds its own.
    Member,
    /// It has only ever been alone.
    Newcomer,
    /// Its id may have cast votes there that it does not remember, so it needs another.
    Suspect,
}

/// Which of the two opened the link.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    We,
    They,
}

impl Greeting {
    /// The cluster and epoch of `other`, or why this node must have nothing to do with it.
    ///
    /// `meant_for` is the only cluster that this node may be of. Only a node that it has sought out
    /// can lead it into its first one.
    pub fn admit<'a>(
        &self,
        other: &'a Greeting,
        meant_for: Option<ClusterId>,
        caller: Caller,
    ) -> Result<(&'a ClusterId, Epoch), String> {
        let (me, Member { name, protocol, .. }) = (&self.member, &other.member);
        if *protocol < OLDEST_PROTOCOL {
            return Err(format!(
                "{name:?} speaks protocol {protocol}, and {OLDEST_PROTOCOL} is the oldest still spoken"
            ));
        } else if self.shares_id_with(other) {
            return Err("that is this node itself, or a copy of its data directory".into());
        }
        let Some((cluster, epoch)) = &other.of else {
            return Err(format!("{name:?} has not joined a cluster yet"));
        };
        let moves_here = caller == Caller::They && other.seniority.size == Size::Movable;
        if let Some(ours) = meant_for.filter(|ours| ours != cluster && !moves_here) {
            return Err(format!(
                "{name:?} is of another cluster, {cluster}, than {:?}, {ours}: to move a node, empty its data directory",
                me.name
            ));
        } else if self.of.is_none() && caller == Caller::They {
            return Err(format!("{:?} has not joined a cluster yet", me.name));
        }
        Ok((cluster, *epoch))
    }

    pub fn leads(&self) -> bool {
        self.leader.as_ref() == Some(&self.member)
    }

    /// Whether the two epochs descend from one founding. If not, neither has seen the other's entries.
    pub fn is_related_to(&self, other: &Greeting) -> bool {
        self.seniority.lineage == other.seniority.lineage
    }

    /// Whether this node should move to the epoch that `other` leads.
    ///
    /// A node that follows a leader stays while that does, so an epoch is judged in one place.
    pub fn yields_to(&self, other: &Greeting, leaderless_for: Duration) -> bool {
        let related = self.is_related_to(other);
        let rank = |Greeting { seniority, of, .. }: &Greeting| {
            let size = (!related).then_some(seniority.size);
            (size, seniority.age, of.as_ref().map(|(_, epoch)| *epoch))
        };
        let is_junior = rank(self) < rank(other);
        match &self.leader {
            _ if !other.leads() || self.of == other.of => false,
            Some(_) => self.leads() && is_junior,
            None if is_junior => leaderless_for >= ELECTION,
            None if related => leaderless_for >= PATIENCE_BEFORE_A_LOSS,
            None => leaderless_for >= PATIENCE,
        }
    }

    pub fn admission_to(&self, other: &Greeting) -> Admission {
        let epoch = |greeting: &Greeting| greeting.of.as_ref().map(|(_, epoch)| *epoch);
        match self.is_related_to(other) {
            _ if self.member.id == other.member.id => Admission::Suspect,
            true if epoch(self) < epoch(other) => Admission::Member,
            false if self.seniority.size != Size::Several => Admission::Newcomer,
            _ => Admission::Suspect,
        }
    }

    /// Whether `other` runs under this node's id, and has the better claim to it.
    pub fn is_copy_of(&self, other: &Greeting) -> bool {
        let claim = |Greeting { member, of, seniority, leader, logged, .. }: &Greeting| {
            // Both nodes must reach one verdict, so a log that a leader is adding to does not
            // count.
            let progress = leader.is_none().then_some((seniority.age, *logged));
            let first = Reverse((member.start, member.address.clone()));
            (of.is_some(), leader.is_some(), seniority.size, progress, first)
        };
        self.shares_id_with(other) && self.member != other.member && claim(self) < claim(other)
    }

    /// Whether the two have one id in one epoch. In two epochs, one id does no harm.
    fn shares_id_with(&self, other: &Greeting) -> bool {
        let same_epoch = self.of == other.of || self.of.is_none() || other.of.is_none();
        self.member.id == other.member.id && same_epoch
    }

    /// Whether this empty node should found the cluster, given all others that it reaches.
    pub fn founds(&self, others: &[Greeting], expected: usize) -> bool {
        let mut peers: Vec<_> = others.iter().filter(|it| it.bootstraps).collect();
        peers.sort_by_key(|peer| peer.member.id);
        peers.dedup_by_key(|peer| peer.member.id);
        peers.retain(|peer| peer.member.id != self.member.id);
        peers.len() + 1 >= expected && !others.iter().any(|other| self.leaves_founding_to(other))
    }

    pub fn leaves_founding_to(&self, other: &Greeting) -> bool {
        other.of.is_some() || (other.bootstraps && other.member.id < self.member.id)
    }
}
