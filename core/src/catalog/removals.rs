//! What became of the entries that left the catalog last, so that a miss can say so.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Key, Team, Time};

/// Room for about five thousand of JAX's keys. Replicas must agree on this and on `weight`: change
/// them only with a new protocol version, through `protocol::Rules`.
const MOST_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RemovalCause {
    Removed,
    Expired,
    /// Its last copy was evicted, or went with its node.
    Unheld,
    /// The catalog was full.
    CrowdedOut,
    Replaced,
    Blocked,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecentRemovals {
    by_name: BTreeMap<Key, (Time, RemovalCause)>,
    by_age: BTreeSet<(Time, Key)>,
    bytes: u64,
}

impl RecentRemovals {
    pub fn of(&self, key: &Key) -> Option<(Time, RemovalCause)> {
        self.by_name.get(&key.shared_name()).copied()
    }

    pub fn latest_of_function(&self, team: Team, function: &str) -> Option<(Time, RemovalCause)> {
        self.by_name
            .range(Key::range_of(team, function))
            .filter(|(name, _)| name.function() == Some(function))
            .map(|(_, &removal)| removal)
            .max_by_key(|&(at, _)| at)
    }

    pub fn since(&self, start: Time) -> impl Iterator<Item = (&Key, RemovalCause)> {
        let recent = self.by_age.iter().rev().take_while(move |(at, _)| *at >= start);
        recent.map(|(_, name)| (name, self.by_name[name].1))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Key, Time, RemovalCause)> {
        self.by_name.iter().map(|(name, &(at, cause))| (name.clone(), at, cause))
    }

    pub(super) fn note(&mut self, key: &Key, at: Time, cause: RemovalCause) {
        let name = key.shared_name().into_owned();
        self.forget(&name);
        self.bytes += weight(&name);
        self.by_age.insert((at, name.clone()));
        self.by_name.insert(name, (at, cause));
        while self.bytes > MOST_BYTES
            && let Some((_, oldest)) = self.by_age.first().cloned()
        {
            self.forget(&oldest);
        }
    }

    fn forget(&mut self, name: &Key) {
        if let Some((name, (at, _))) = self.by_name.remove_entry(name) {
            self.bytes -= weight(&name);
            self.by_age.remove(&(at, name));
        }
    }
}

fn weight(name: &Key) -> u64 {
    128 + name.size()
}
