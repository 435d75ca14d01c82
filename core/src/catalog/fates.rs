//! What became of the entries that left the catalog last, so that a miss can say so.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Key, Time};

/// About five thousand of JAX's keys.
const MOST_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    Removed,
    Expired,
    /// Its last copy was evicted, or went with its node.
    Unheld,
    /// The catalog was full.
    CrowdedOut,
    Replaced,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fates {
    by_name: BTreeMap<Key, (Time, Fate)>,
    by_age: BTreeSet<(Time, Key)>,
    bytes: u64,
}

impl Fates {
    pub fn of(&self, key: &Key) -> Option<(Time, Fate)> {
        self.by_name.get(&key.shared_name()).copied()
    }

    pub fn latest_of_function(&self, function: &str) -> Option<(Time, Fate)> {
        self.by_name
            .range(Key::range_of(function))
            .filter(|(name, _)| name.function() == Some(function))
            .map(|(_, &fate)| fate)
            .max_by_key(|&(at, _)| at)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Key, Time, Fate)> {
        self.by_name.iter().map(|(name, &(at, fate))| (name.clone(), at, fate))
    }

    pub(super) fn note(&mut self, key: &Key, at: Time, fate: Fate) {
        let name = key.shared_name().into_owned();
        self.forget(&name);
        self.bytes += weight(&name);
        self.by_age.insert((at, name.clone()));
        self.by_name.insert(name, (at, fate));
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
