//! The entries, found by uid, by name and by age.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::{Entry, Key, Locator, Time, Uid};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entries {
    by_uid: HashMap<Uid, Arc<Entry>>,
    by_name: BTreeMap<Key, Uid>,
    by_age: BTreeSet<(Time, Uid)>,
    weight: u64,
}

impl Entries {
    pub fn count(&self) -> usize {
        self.by_uid.len()
    }

    pub fn get(&self, uid: Uid) -> Option<&Arc<Entry>> {
        self.by_uid.get(&uid)
    }

    pub fn find(&self, locator: &Locator) -> Option<&Arc<Entry>> {
        match locator {
            Locator::Key(key) => self.rivals(key).next(),
            Locator::Uid(uid) => self.get(*uid),
        }
    }

    /// The entries under the key's names, in the order of a lookup.
    pub fn rivals<'a>(&'a self, key: &Key) -> impl Iterator<Item = &'a Arc<Entry>> {
        key.names().filter_map(|name| self.get(*self.by_name.get(&name)?))
    }

    /// Each entry whose key's prefix starts with `prefix`, once, in key order.
    pub fn with_prefix<'a>(&'a self, prefix: &str) -> impl Iterator<Item = &'a Arc<Entry>> {
        self.by_name
            .range(Key::lower_bound(prefix)..)
            .take_while(move |(name, _)| name.prefix().starts_with(prefix))
            .map(|(name, uid)| (name, &self.by_uid[uid]))
            .filter_map(|(name, entry)| (*name == *entry.key.shared_name()).then_some(entry))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.by_uid.values()
    }

    pub(super) fn oldest(&self) -> Option<Uid> {
        self.by_age.first().map(|&(_, uid)| uid)
    }

    pub(super) fn weight(&self) -> u64 {
        self.weight
    }

    pub(super) fn insert(&mut self, entry: Arc<Entry>) {
        self.by_name.extend(entry.key.names().map(|name| (name.into_owned(), entry.uid)));
        self.by_age.insert((entry.created, entry.uid));
        self.weight += weight(&entry);
        self.by_uid.insert(entry.uid, entry);
    }

    pub(super) fn remove(&mut self, uid: Uid) -> Option<Arc<Entry>> {
        let entry = self.by_uid.remove(&uid)?;
        for name in entry.key.names() {
            self.by_name.remove(&name);
        }
        self.by_age.remove(&(entry.created, uid));
        self.weight -= weight(&entry);
        Some(entry)
    }
}

/// Roughly the memory that an entry and its indexes take. Every replica must forget the same
/// entries, so these figures are part of the protocol.
pub(super) fn weight(entry: &Entry) -> u64 {
    let key = &entry.key;
    let text = key.prefix().len() + key.session_handle().len() + key.const_fingerprint().len();
    let notes: usize = entry.notes.iter().map(|(name, note)| 64 + name.len() + note.len()).sum();
    let programs = 128 * (entry.programs.iter().count() + entry.blobs().count());
    (400 + 2 * text + notes + programs) as u64
}
