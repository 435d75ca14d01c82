//! Whether a node has a leader, and how long its calls wait while it has none.

use std::time::{Duration, Instant};

use crate::catalog::Catalog;
use crate::greeting::ELECTION;
use crate::{Error, Member, NodeId, Result, Time};

const WAIT_FOR_LEADER: Duration = Duration::from_secs(5);
/// A pause between two leaders adds up to this much to the cluster's age, since a cluster that
/// elects a leader has kept its quorum.
const LONGEST_ELECTION: Duration = Duration::from_secs(5);

/// How long a call goes on waiting while the node has no leader.
#[derive(Clone, Copy, Debug)]
pub enum Patience {
    /// A few seconds from the call's start.
    Normal,
    /// A few seconds from when the leader was lost, so that an outage costs a job that only once.
    Impatient,
    UpTo(Duration),
}

impl Patience {
    pub const NONE: Patience = Patience::UpTo(Duration::ZERO);

    pub fn new(impatient: bool) -> Patience {
        if impatient { Patience::Impatient } else { Patience::Normal }
    }
}

pub struct LinkState {
    linked: Option<Member>,
    lost_at: Instant,
    lost_leader: Option<NodeId>,
    /// Why the node itself cannot follow any leader. There is then nothing to wait for.
    hindrance: Option<Error>,
}

impl LinkState {
    pub fn new(now: Instant) -> LinkState {
        LinkState { linked: None, lost_at: now, lost_leader: None, hindrance: None }
    }

    pub fn link(&mut self, leader: Member) {
        self.linked = Some(leader);
    }

    /// Returns whether there was a link to lose.
    pub fn lose(&mut self, last_heard: Instant) -> bool {
        let Some(leader) = self.linked.take() else { return false };
        (self.lost_at, self.lost_leader) = (last_heard, Some(leader.id));
        true
    }

    /// A node that gets over a hindrance is like one that has just started.
    pub fn hinder(&mut self, hindrance: Option<Error>, now: Instant) {
        if std::mem::replace(&mut self.hindrance, hindrance).is_some() {
            (self.lost_at, self.lost_leader) = (now, None);
        }
    }

    pub fn leader(&self) -> Option<&Member> {
        self.linked.as_ref().filter(|_| self.hindrance.is_none())
    }

    pub fn last_leader(&self) -> Option<NodeId> {
        let last = self.linked.as_ref().map(|leader| leader.id).or(self.lost_leader);
        last.filter(|_| self.hindrance.is_none())
    }

    /// How long the node has had no leader. One that has had none since its start is not waiting
    /// for an election, so it counts as having waited one out.
    pub fn leaderless_for(&self, now: Instant) -> Duration {
        match self.lost_leader {
            _ if self.linked.is_some() || self.hindrance.is_some() => Duration::ZERO,
            Some(_) => now - self.lost_at,
            None => (now - self.lost_at).max(ELECTION),
        }
    }

    /// When a call that was made at `asked` gives up, unless the state changes first.
    pub fn deadline(&self, patience: Patience, asked: Instant) -> Result<Option<Instant>> {
        let deadline = match patience {
            Patience::Normal => asked.max(self.lost_at) + WAIT_FOR_LEADER,
            Patience::Impatient => self.lost_at + WAIT_FOR_LEADER,
            Patience::UpTo(span) => asked.max(self.lost_at) + span,
        };
        self.hindrance.clone().map_or(Ok(self.linked.is_none().then_some(deadline)), Err)
    }
}

/// The cluster's age as a leader of this epoch last told it, and when that was.
#[derive(Clone, Copy, Default)]
pub struct HeardAge(pub Option<(Time, Instant)>);

impl HeardAge {
    /// The age stands still while the node has no leader, and is not about to be one.
    pub fn age(self, catalog: &Catalog, is_led: bool, now: Instant) -> Time {
        let most = if is_led { LONGEST_ELECTION } else { Duration::ZERO };
        let told = self.0.map(|(age, at)| age + (now - at).min(most));
        catalog.age(catalog.changed()).max(told.unwrap_or_default())
    }
}
