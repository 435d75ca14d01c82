//! The one-to-one map from keys to values, filled in two steps. The earliest pair wins.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::backlog::Chore;
use crate::{InTeam, Scope, Team};

/// Roughly the memory that a row takes. It decides when the catalog is full, so it changes only
/// with a new protocol version, through `protocol::Rules`.
const ROW_BYTES: u64 = 64;

/// One fact of the table, as a snapshot and the bucket store it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FingerprintRow {
    Key { key: u64, intermediate: InTeam<u64> },
    Pair { key: InTeam<u64>, value: Bytes },
}

impl FingerprintRow {
    pub(super) fn weight(&self) -> u64 {
        match self {
            FingerprintRow::Key { .. } => ROW_BYTES,
            FingerprintRow::Pair { value, .. } => 2 * ROW_BYTES + value.len() as u64,
        }
    }

    pub fn team(&self) -> Team {
        let (FingerprintRow::Key { intermediate: number, .. }
        | FingerprintRow::Pair { key: number, .. }) = self;
        number.team
    }

    pub fn chore(&self) -> Chore {
        match *self {
            FingerprintRow::Key { intermediate, .. } => Chore::FingerprintKey(intermediate),
            FingerprintRow::Pair { key, .. } => Chore::FingerprintPair(key),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fingerprints {
    tables: BTreeMap<Team, Table>,
    weight: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Table {
    keys: HashMap<u64, u64>,
    pairs: HashMap<u64, Bytes>,
    values: HashSet<Bytes>,
    weight: u64,
}

impl Fingerprints {
    pub fn lookup(&self, key: InTeam<u64>) -> Option<&Bytes> {
        self.tables.get(&key.team)?.pairs.get(&key.name)
    }

    /// The number of complete pairs.
    pub fn count(&self, scope: Scope) -> usize {
        self.within(scope).map(|(_, table)| table.pairs.len()).sum()
    }

    /// The row that a chore is about.
    pub fn row(&self, chore: &Chore) -> Option<FingerprintRow> {
        match *chore {
            Chore::FingerprintKey(intermediate) => {
                Some(FingerprintRow::Key { key: self.key_of(intermediate)?.name, intermediate })
            }
            Chore::FingerprintPair(key) => {
                Some(FingerprintRow::Pair { key, value: self.lookup(key)?.clone() })
            }
            _ => None,
        }
    }

    pub(super) fn key_of(&self, InTeam { team, name }: InTeam<u64>) -> Option<InTeam<u64>> {
        Some(team.own(*self.tables.get(&team)?.keys.get(&name)?))
    }

    pub(super) fn weight(&self) -> u64 {
        self.weight
    }

    pub(super) fn weight_of(&self, team: Team) -> u64 {
        self.tables.get(&team).map_or(0, |table| table.weight)
    }

    /// Returns whether the row went in, as it does unless an earlier one is in its way.
    pub(super) fn insert(&mut self, row: FingerprintRow) -> bool {
        let (weight, table) = (row.weight(), self.tables.entry(row.team()).or_default());
        match row {
            FingerprintRow::Key { key, intermediate }
                if !table.keys.contains_key(&intermediate.name) =>
            {
                table.keys.insert(intermediate.name, key);
            }
            FingerprintRow::Pair { key, value }
                if !table.pairs.contains_key(&key.name) && !table.values.contains(&value) =>
            {
                table.values.insert(value.clone());
                table.pairs.insert(key.name, value);
            }
            _ => return false,
        }
        table.weight += weight;
        self.weight += weight;
        true
    }

    pub(super) fn row_count(&self) -> usize {
        self.tables.values().map(|table| table.keys.len() + table.pairs.len()).sum()
    }

    /// In no order.
    pub fn rows(&self, scope: Scope) -> impl Iterator<Item = FingerprintRow> {
        self.within(scope).flat_map(|(team, Table { keys, pairs, .. })| {
            let key = move |(&it, &key)| FingerprintRow::Key { key, intermediate: team.own(it) };
            let pair = move |(&key, value): (_, &Bytes)| FingerprintRow::Pair {
                key: team.own(key),
                value: value.clone(),
            };
            keys.iter().map(key).chain(pairs.iter().map(pair))
        })
    }

    fn within(&self, scope: Scope) -> impl Iterator<Item = (Team, &Table)> {
        self.tables.iter().map(|(&team, it)| (team, it)).filter(move |(it, _)| scope.covers(*it))
    }
}
