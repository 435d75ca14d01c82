//! The entries, found by uid, by name and by last use.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Entry, Key, Locator, Time, Uid};

/// The keys that are gone through for the entries of one function.
const MOST_SIBLINGS: usize = 4096;

/// An entry, and what can change about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub entry: Arc<Entry>,
    /// Coarse, so that few hits cost a write to the log.
    pub used: Time,
    pub pinned: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entries {
    by_uid: HashMap<Uid, Listing>,
    by_name: BTreeMap<Key, Uid>,
    /// Those that are not pinned.
    by_use: BTreeSet<(Time, Uid)>,
    weight: u64,
    pinned_weight: u64,
}

impl Entries {
    pub fn count(&self) -> usize {
        self.by_uid.len()
    }

    pub fn listing(&self, uid: Uid) -> Option<&Listing> {
        self.by_uid.get(&uid)
    }

    pub fn get(&self, uid: Uid) -> Option<&Arc<Entry>> {
        self.listing(uid).map(|listing| &listing.entry)
    }

    /// The entry that is filed under just this name.
    pub fn named(&self, name: &Key) -> Option<&Listing> {
        self.listing(*self.by_name.get(name)?)
    }

    pub fn names(&self) -> impl Iterator<Item = &Key> {
        self.by_name.keys()
    }

    pub fn find(&self, locator: &Locator) -> Option<&Arc<Entry>> {
        match locator {
            Locator::Key(key) => self.rivals(key).next(),
            Locator::Uid(uid) => self.get(*uid),
        }
    }

    /// The entries under the key's names, in the order of a lookup.
    pub fn rivals<'a>(&'a self, key: &Key) -> impl Iterator<Item = &'a Arc<Entry>> {
        key.names().filter_map(|name| Some(&self.named(&name)?.entry))
    }

    /// Each entry whose key's prefix starts with `prefix`, once, in key order.
    pub fn with_prefix<'a>(&'a self, prefix: &str) -> impl Iterator<Item = &'a Listing> {
        self.by_name
            .range(Key::lower_bound(prefix)..)
            .take_while(move |(name, _)| name.prefix().starts_with(prefix))
            .map(|(name, uid)| (name, &self.by_uid[uid]))
            .filter(|(name, listing)| **name == *listing.entry.key.shared_name())
            .map(|(_, listing)| listing)
    }

    /// The entries whose keys are JAX's for this function.
    pub fn of_function<'a>(&'a self, function: &'a str) -> impl Iterator<Item = &'a Entry> {
        let names = self.by_name.range(Key::range_of(function)).take(MOST_SIBLINGS);
        let own = names.filter(move |(name, _)| name.function() == Some(function));
        own.map(|(_, uid)| &*self.by_uid[uid].entry)
    }

    /// The other entries of the key's function, if it is one of JAX's keys.
    pub fn siblings<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Entry> {
        let all = key.function().into_iter().flat_map(|function| self.of_function(function));
        all.filter(move |entry| entry.key != *key)
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = &Listing> {
        self.by_uid.values()
    }

    /// The entries that are not pinned, the least recently used first.
    pub fn by_use(&self) -> impl Iterator<Item = (Time, Uid)> {
        self.by_use.iter().copied()
    }

    pub(super) fn weight(&self) -> u64 {
        self.weight
    }

    pub(super) fn pinned_weight(&self) -> u64 {
        self.pinned_weight
    }

    pub(super) fn insert(&mut self, listing: Listing) {
        let Listing { entry, used, pinned } = &listing;
        self.by_name.extend(entry.key.names().map(|name| (name.into_owned(), entry.uid)));
        self.weight += weight(entry);
        if *pinned {
            self.pinned_weight += weight(entry);
        } else {
            self.by_use.insert((*used, entry.uid));
        }
        self.by_uid.insert(entry.uid, listing);
    }

    pub(super) fn remove(&mut self, uid: Uid) -> Option<Listing> {
        let listing = self.by_uid.remove(&uid)?;
        let Listing { entry, used, pinned } = &listing;
        for name in entry.key.names() {
            self.by_name.remove(&name);
        }
        self.weight -= weight(entry);
        if *pinned {
            self.pinned_weight -= weight(entry);
        } else {
            self.by_use.remove(&(*used, uid));
        }
        Some(listing)
    }

    pub(super) fn touch(&mut self, uid: Uid, at: Time) {
        let Some(listing) = self.by_uid.get_mut(&uid) else { return };
        if self.by_use.remove(&(listing.used, uid)) {
            self.by_use.insert((at, uid));
        }
        listing.used = at;
    }
}

/// Roughly the memory that an entry and its indexes take. Every replica must forget the same
/// entries, so these figures are part of the protocol.
pub(super) fn weight(entry: &Entry) -> u64 {
    let notes: usize = entry.notes.iter().map(|(name, note)| 64 + name.len() + note.len()).sum();
    let programs = 128 * (entry.programs.iter().count() + entry.blobs().count());
    400 + 2 * entry.key.size() + (notes + programs) as u64
}
