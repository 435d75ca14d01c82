//! The latest few of some reports, in which a flood pushes out its own kind.

use std::cmp::Reverse;
use std::hash::Hash;
use std::num::NonZeroUsize;

use lru::LruCache;

use crate::tally::Tally;
use crate::{Scope, Team};

/// How many of the oldest reports are looked at, to choose one to forget.
const LOOKED_AT: usize = 128;

/// A report's team, its source there, such as a job, and its name.
type Name<K> = (Team, String, K);

pub(super) struct Latest<K, V> {
    reports: LruCache<Name<K>, V>,
    counts: Tally<Team>,
}

impl<K: Clone + Eq + Hash, V> Latest<K, V> {
    pub fn new(room: NonZeroUsize) -> Self {
        Latest { reports: LruCache::sparse(room), counts: Tally::default() }
    }

    pub fn get(&self, name: &Name<K>) -> Option<&V> {
        self.reports.peek(name)
    }

    /// The newest first.
    pub fn within(&self, scope: Scope) -> impl Iterator<Item = &V> {
        self.reports.iter().filter(move |((team, ..), _)| scope.covers(*team)).map(|(_, it)| it)
    }

    pub fn put(&mut self, name: Name<K>, report: V) {
        self.remove(&name);
        if self.reports.len() == self.reports.cap().get() {
            self.make_room();
        }
        self.counts.add(name.0);
        self.reports.put(name, report);
    }

    pub fn remove(&mut self, name: &Name<K>) {
        if self.reports.pop(name).is_some() {
            self.counts.subtract(name.0);
        }
    }

    /// Forgets a report of the team that has most, from the source that has most among its oldest.
    fn make_room(&mut self) {
        let (names, team) =
            (self.reports.iter().rev().map(|(name, _)| name), self.counts.highest());
        let oldest = Vec::from_iter(names.filter(|name| Some(name.0) == team).take(LOOKED_AT));
        let mut counts = Tally::default();
        oldest.iter().for_each(|(_, source, _)| counts.add(source));
        let first = oldest.iter().min_by_key(|(_, source, _)| Reverse(counts.get(source)));
        if let Some(name) = first.copied().cloned() {
            self.remove(&name);
        }
    }
}
