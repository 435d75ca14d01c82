//! The one-to-one map from keys to values, filled in two steps. The earliest pair wins.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;

/// Roughly the memory that a row takes. Like an entry's weight, this is part of the protocol.
const ROW_BYTES: u64 = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fingerprints {
    keys: HashMap<u64, u64>,
    pairs: HashMap<u64, Bytes>,
    values: HashSet<Bytes>,
    weight: u64,
}

impl Fingerprints {
    pub fn lookup(&self, key: u64) -> Option<&Bytes> {
        self.pairs.get(&key)
    }

    /// The number of complete pairs.
    pub fn count(&self) -> usize {
        self.pairs.len()
    }

    pub(super) fn weight(&self) -> u64 {
        self.weight
    }

    pub(super) fn register_key(&mut self, key: u64, intermediate: u64) {
        self.keys.entry(intermediate).or_insert_with(|| {
            self.weight += ROW_BYTES;
            key
        });
    }

    pub(super) fn register_value(&mut self, intermediate: u64, value: &Bytes) -> bool {
        self.keys.get(&intermediate).copied().is_some_and(|key| self.pair(key, value.clone()))
    }

    pub(super) fn pair(&mut self, key: u64, value: Bytes) -> bool {
        if self.pairs.contains_key(&key) || !self.values.insert(value.clone()) {
            return false;
        }
        self.weight += 2 * ROW_BYTES + value.len() as u64;
        self.pairs.insert(key, value);
        true
    }

    /// As (key, intermediate).
    pub(super) fn keys(&self) -> impl Iterator<Item = (u64, u64)> {
        self.keys.iter().map(|(&intermediate, &key)| (key, intermediate))
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (u64, Bytes)> {
        self.pairs.iter().map(|(&key, value)| (key, value.clone()))
    }
}
