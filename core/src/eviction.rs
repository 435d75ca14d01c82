//! Which blobs a node gives up when its store is over its capacity.

use std::collections::HashMap;

use lru::LruCache;

use crate::{Blob, Digest};

/// The blobs of one store in order of use, each with what the store knows of it.
pub struct Ledger<T> {
    capacity: u64,
    used: u64,
    blobs: LruCache<Digest, (u64, T)>,
    /// Blobs that a put, a fetch or a reader is relying on. They need not be stored yet.
    holds: HashMap<Digest, u32>,
}

impl<T> Ledger<T> {
    pub fn new(capacity: u64) -> Self {
        Ledger { capacity, used: 0, blobs: LruCache::unbounded(), holds: HashMap::new() }
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    pub fn room(&self) -> u64 {
        self.capacity.saturating_sub(self.used)
    }

    pub fn count(&self) -> usize {
        self.blobs.len()
    }

    /// Least recently used first.
    pub fn blobs(&self) -> impl Iterator<Item = Blob> {
        self.blobs.iter().rev().map(|(&digest, &(size, _))| Blob { digest, size })
    }

    pub fn least_by<K: Ord>(&self, measure: impl Fn(&T) -> K) -> Option<Digest> {
        self.blobs.iter().min_by_key(|(_, (_, facts))| measure(facts)).map(|(&digest, _)| digest)
    }

    pub fn insert(&mut self, blob: Blob, facts: T) {
        self.remove(blob.digest);
        self.used += blob.size;
        self.blobs.put(blob.digest, (blob.size, facts));
    }

    pub fn remove(&mut self, digest: Digest) -> bool {
        self.blobs.pop(&digest).inspect(|(size, _)| self.used -= size).is_some()
    }

    /// Looks at a blob without counting that as a use.
    pub fn peek(&mut self, digest: Digest) -> Option<&mut T> {
        self.blobs.peek_mut(&digest).map(|(_, facts)| facts)
    }

    pub fn touch(&mut self, digest: Digest) {
        self.blobs.promote(&digest);
    }

    pub fn hold(&mut self, digest: Digest) {
        *self.holds.entry(digest).or_default() += 1;
    }

    pub fn release(&mut self, digest: Digest) {
        match self.holds.get_mut(&digest) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.holds.remove(&digest)),
        }
    }

    pub fn is_held(&self, digest: Digest) -> bool {
        self.holds.contains_key(&digest)
    }

    /// The blobs to remove to get back within the capacity: the least recently used, and those
    /// that may be last copies only if the spare ones do not suffice.
    pub fn victims(&self, is_spare: impl Fn(Digest) -> bool) -> Vec<Digest> {
        let mut excess = self.used.saturating_sub(self.capacity);
        let mut victims = Vec::new();
        for spare in [true, false] {
            let mut candidates = self
                .blobs()
                .filter(|blob| !self.is_held(blob.digest) && is_spare(blob.digest) == spare);
            while excess > 0
                && let Some(blob) = candidates.next()
            {
                excess = excess.saturating_sub(blob.size);
                victims.push(blob.digest);
            }
        }
        victims
    }
}
