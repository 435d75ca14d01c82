//! Which blobs a node gives up when it needs room.

use lru::LruCache;

use crate::catalog::Catalog;
use crate::tally::Tally;
use crate::{Blob, Digest, Slots};

/// What it would cost to lose one node's copy of a blob.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Worth {
    /// Another node keeps the blob, or the bucket does.
    Spare,
    MaybeLast,
    /// It is never evicted.
    Pinned,
}

impl Worth {
    /// `spare` are the blobs that the leader says another node keeps.
    pub fn of(blob: Blob, catalog: &Catalog, spare: &Slots) -> Worth {
        let is_spare = catalog.blobs().slot(blob.digest).is_some_and(|slot| spare.contains(slot));
        if catalog.blobs().is_pinned(blob) {
            Worth::Pinned
        } else if is_spare || catalog.backlog().is_saved(blob.digest) {
            Worth::Spare
        } else {
            Worth::MaybeLast
        }
    }
}

/// The blobs of one store in order of use, each with what the store knows of it.
pub struct Ledger<T> {
    capacity: u64,
    used: u64,
    blobs: LruCache<Digest, (u64, T)>,
    /// Blobs that a put, a fetch or a reader is relying on. They need not be stored yet.
    holds: Tally<Digest>,
}

impl<T> Ledger<T> {
    pub fn new(capacity: u64) -> Self {
        Ledger { capacity, used: 0, blobs: LruCache::unbounded(), holds: Tally::default() }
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

    pub fn size(&self, digest: Digest) -> Option<u64> {
        self.blobs.peek(&digest).map(|&(size, _)| size)
    }

    /// Looks at a blob without counting that as a use.
    pub fn peek(&mut self, digest: Digest) -> Option<&mut T> {
        self.blobs.peek_mut(&digest).map(|(_, facts)| facts)
    }

    pub fn touch(&mut self, digest: Digest) {
        self.blobs.promote(&digest);
    }

    pub fn hold(&mut self, digest: Digest) {
        self.holds.add(digest);
    }

    pub fn release(&mut self, digest: Digest) {
        self.holds.subtract(digest);
    }

    pub fn is_held(&self, digest: Digest) -> bool {
        self.holds.get(digest) > 0
    }

    pub fn excess(&self) -> u64 {
        self.used.saturating_sub(self.capacity)
    }

    /// The blobs to remove to free so many bytes, as far as that can be done: the least recently
    /// used, and those that may be last copies only if the spare ones do not suffice.
    pub fn victims(&self, mut excess: u64, worth: impl Fn(Blob) -> Worth) -> Vec<Blob> {
        let mut victims = Vec::new();
        for cheapest in [Worth::Spare, Worth::MaybeLast] {
            let mut candidates =
                self.blobs().filter(|blob| !self.is_held(blob.digest) && worth(*blob) == cheapest);
            while excess > 0
                && let Some(blob) = candidates.next()
            {
                excess = excess.saturating_sub(blob.size);
                victims.push(blob);
            }
        }
        victims
    }
}
