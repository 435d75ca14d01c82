//! Counts by key, with no row for a count of zero.

use std::collections::HashMap;
use std::hash::Hash;

#[derive(Clone, Debug)]
pub(crate) struct Tally<K>(HashMap<K, usize>);

impl<K: Copy + Eq + Hash> Tally<K> {
    pub fn get(&self, key: K) -> usize {
        self.0.get(&key).copied().unwrap_or_default()
    }

    pub fn keys(&self) -> impl Iterator<Item = K> {
        self.0.keys().copied()
    }

    /// The key with the highest count, the last of equals.
    pub fn highest(&self) -> Option<K>
    where
        K: Ord,
    {
        self.keys().max_by_key(|&key| (self.get(key), key))
    }

    pub fn add(&mut self, key: K) {
        *self.0.entry(key).or_default() += 1;
    }

    pub fn clear(&mut self, key: K) {
        self.0.remove(&key);
    }

    pub fn subtract(&mut self, key: K) {
        match self.0.get_mut(&key) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.0.remove(&key)),
        }
    }
}

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Tally(HashMap::new())
    }
}

impl<K: Eq + Hash> PartialEq for Tally<K> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}
