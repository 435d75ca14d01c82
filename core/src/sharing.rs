//! How teams divide what is bounded: the nodes' disks, and the places in each table and queue.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Team;

/// Each team with the share that the teams file gives it, if any.
pub type Wishes = BTreeMap<Team, Option<u64>>;

/// A team without a share of its own gets at least this part of an equal one.
const LEAST_OF_EQUAL: u64 = 4;

/// The teams' shares of the nodes' capacity. It is empty in a cluster without teams.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shares {
    /// Together they are no more than `capacity`.
    bytes: BTreeMap<Team, u64>,
    /// That of all nodes, and that of the smallest.
    capacity: u64,
    smallest: u64,
}

impl Shares {
    /// Teams without a share divide what the others leave. Shares that leave them too little all
    /// shrink alike.
    pub fn divide(wishes: &Wishes, capacities: &[u64]) -> Shares {
        let Some(&smallest) = capacities.iter().min().filter(|_| !wishes.is_empty()) else {
            return Shares::default();
        };
        let capacity = capacities.iter().copied().fold(0, u64::saturating_add);
        let given: u128 = wishes.values().flatten().map(|&share| u128::from(share)).sum();
        let others = wishes.values().filter(|share| share.is_none()).count() as u64;
        let least = capacity / wishes.len() as u64 / LEAST_OF_EQUAL;
        let granted = given.min(u128::from(capacity - least * others));
        let bytes = wishes.iter().map(|(&team, wish)| match *wish {
            Some(share) => (team, (u128::from(share) * granted / given.max(1)) as u64),
            None => (team, (capacity - granted as u64) / others),
        });
        Shares { bytes: bytes.collect(), capacity, smallest }
    }

    pub fn has_teams(&self) -> bool {
        !self.bytes.is_empty()
    }

    pub fn teams(&self) -> impl ExactSizeIterator<Item = Team> {
        self.bytes.keys().copied()
    }

    pub fn of(&self, team: Team) -> u64 {
        self.bytes.get(&team).copied().unwrap_or_default()
    }

    /// A team has the same part of each node as it has of all.
    pub fn on_node(&self, team: Team, capacity: u64) -> u64 {
        (u128::from(self.of(team)) * u128::from(capacity) / u128::from(self.capacity.max(1))) as u64
    }

    /// Any node that reads a pinned entry keeps it, so a team's pins must fit in its part of each.
    pub fn most_pinned(&self, team: Team) -> u64 {
        if self.has_teams() { self.on_node(team, self.smallest) } else { u64::MAX }
    }
}

/// A bound on something that cannot be taken back from a team, such as a call that stands.
///
/// Each team has a little of it to itself, and teams that want more share most of the rest. So one
/// team at its limit leaves room for the others.
#[derive(Clone, Copy)]
pub struct Bound(pub u64);

impl Bound {
    pub fn for_each(self) -> u64 {
        (self.0 / 16).max(1)
    }

    pub fn in_common(self) -> u64 {
        self.0 * 3 / 4
    }

    /// Whether there is room for all teams to hold `total`, of which the one that asks holds `own`.
    pub fn allows(self, total: u64, own: impl FnOnce() -> u64, shares: &Shares) -> bool {
        let is_fair = || total <= self.in_common() || own() <= self.for_each();
        total <= self.0 && (!shares.has_teams() || is_fair())
    }
}
