//! What the bucket has yet to follow. It is in the catalog, so that it outlives any leader.
//!
//! A chore names a thing and not an action: whoever does it looks at the catalog, and writes or
//! deletes the object to match. A chore for something that the catalog lacks is thus a tombstone.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::{Deserialize, Serialize};

use crate::{Digest, Key};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Chore {
    /// Read the fingerprints. Until that is done, the cluster takes none.
    Load,
    /// Read the records that the catalog lacks. Those under this prefix have been removed.
    Survey(Option<String>),
    /// By its intermediate.
    FingerprintKey(u64),
    /// By its key.
    FingerprintPair(u64),
    Blob(Digest),
    /// The record under this name.
    Record(Key),
}

/// Tells a chore from the same one set again, while the first was being done.
pub type Serial = u64;

/// Marks what the catalog had before it had the bucket. Such a chore never stands for a removal.
const INHERITED: Serial = 0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    /// Without a bucket there are no chores.
    url: Option<String>,
    chores: BTreeMap<Chore, Serial>,
    serial: Serial,
}

impl Backlog {
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    pub fn count(&self) -> usize {
        self.chores.len()
    }

    /// The chores after `bound`, in the order of their kinds.
    pub fn starting(&self, bound: Bound<&Chore>) -> impl Iterator<Item = (&Chore, Serial)> {
        self.chores.range((bound, Bound::Unbounded)).map(|(chore, &serial)| (chore, serial))
    }

    pub fn has(&self, chore: &Chore) -> bool {
        self.chores.contains_key(chore)
    }

    /// Whether the bucket holds this blob of the catalog's.
    pub fn is_saved(&self, digest: Digest) -> bool {
        self.url.is_some() && !self.has(&Chore::Blob(digest))
    }

    /// Whether the catalog has all that the bucket held when the cluster began to use it.
    pub fn is_loaded(&self) -> bool {
        !self.has(&Chore::Load) && !self.has(&Chore::Survey(None))
    }

    pub fn surveys(&self) -> impl Iterator<Item = (&Chore, Serial)> {
        self.starting(Bound::Excluded(&Chore::Load))
            .take_while(|(chore, _)| matches!(chore, Chore::Survey(_)))
    }

    /// Whether the bucket's record for this key is out of date, and must not be read back.
    pub fn supersedes(&self, key: &Key) -> bool {
        let removed = |(chore, _): (&Chore, _)| matches!(chore, Chore::Survey(Some(prefix)) if key.prefix().starts_with(prefix));
        key.names().any(|name| self.has(&Chore::Record(name.into_owned())))
            || self.surveys().any(removed)
    }

    pub(super) fn start_over(
        &mut self,
        url: Option<String>,
        inherited: impl Iterator<Item = Chore>,
    ) {
        self.chores = inherited.filter(|_| url.is_some()).map(|chore| (chore, INHERITED)).collect();
        self.url = url;
        self.set([Chore::Load, Chore::Survey(None)]);
    }

    pub(super) fn set(&mut self, chores: impl IntoIterator<Item = Chore>) {
        if self.url.is_some() {
            self.serial += 1;
            self.chores.extend(chores.into_iter().map(|chore| (chore, self.serial)));
        }
    }

    pub(super) fn finish(&mut self, chore: &Chore, serial: Serial) {
        if self.chores.get(chore) == Some(&serial) {
            self.chores.remove(chore);
        }
    }

    pub(super) fn cancel_inherited(&mut self, chores: impl IntoIterator<Item = Chore>) {
        chores.into_iter().for_each(|chore| self.finish(&chore, INHERITED));
    }

    pub(super) fn cancel(&mut self, chores: impl IntoIterator<Item = Chore>) {
        for chore in chores {
            self.chores.remove(&chore);
        }
    }
}

pub(super) fn records(key: &Key) -> impl Iterator<Item = Chore> {
    key.names().map(|name| Chore::Record(name.into_owned()))
}
