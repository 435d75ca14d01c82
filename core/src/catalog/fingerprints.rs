//! The one-to-one map from keys to values, filled in two steps. The earliest pair wins.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Chore;

/// Roughly the memory that a row takes. Like an entry's weight, this is part of the protocol.
const ROW_BYTES: u64 = 64;

/// One fact of the table, as a snapshot and the bucket store it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FingerprintRow {
    Key { key: u64, intermediate: u64 },
    Pair { key: u64, value: Bytes },
}

impl FingerprintRow {
    pub(super) fn weight(&self) -> u64 {
        match self {
            FingerprintRow::Key { .. } => ROW_BYTES,
            FingerprintRow::Pair { value, .. } => 2 * ROW_BYTES + value.len() as u64,
        }
    }

    pub(super) fn chore(&self) -> Chore {
        match *self {
            FingerprintRow::Key { intermediate, .. } => Chore::FingerprintKey(intermediate),
            FingerprintRow::Pair { key, .. } => Chore::FingerprintPair(key),
        }
    }
}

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

    /// The row that a chore is about.
    pub fn row(&self, chore: &Chore) -> Option<FingerprintRow> {
        match *chore {
            Chore::FingerprintKey(intermediate) => {
                Some(FingerprintRow::Key { key: self.key_of(intermediate)?, intermediate })
            }
            Chore::FingerprintPair(key) => {
                Some(FingerprintRow::Pair { key, value: self.lookup(key)?.clone() })
            }
            _ => None,
        }
    }

    pub(super) fn key_of(&self, intermediate: u64) -> Option<u64> {
        self.keys.get(&intermediate).copied()
    }

    pub(super) fn weight(&self) -> u64 {
        self.weight
    }

    /// Returns whether the row went in, as it does unless an earlier one is in its way.
    pub(super) fn insert(&mut self, row: FingerprintRow) -> bool {
        let weight = row.weight();
        match row {
            FingerprintRow::Key { key, intermediate } if !self.keys.contains_key(&intermediate) => {
                self.keys.insert(intermediate, key);
            }
            FingerprintRow::Pair { key, value }
                if !self.pairs.contains_key(&key) && !self.values.contains(&value) =>
            {
                self.values.insert(value.clone());
                self.pairs.insert(key, value);
            }
            _ => return false,
        }
        self.weight += weight;
        true
    }

    pub(super) fn row_count(&self) -> usize {
        self.keys.len() + self.pairs.len()
    }

    /// In no order.
    pub(super) fn rows(&self) -> impl Iterator<Item = FingerprintRow> {
        let keys =
            self.keys.iter().map(|(&intermediate, &key)| FingerprintRow::Key { key, intermediate });
        let pairs = self
            .pairs
            .iter()
            .map(|(&key, value)| FingerprintRow::Pair { key, value: value.clone() });
        keys.chain(pairs)
    }
}
