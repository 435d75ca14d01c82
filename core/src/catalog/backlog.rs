//! What the bucket has yet to follow. It is in the catalog, so that it outlives any leader.
//!
//! A chore names a thing and not an action: whoever does it looks at the catalog, and writes or
//! deletes the object to match. A chore for something that the catalog lacks is thus a tombstone.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::{Deserialize, Serialize};

use crate::{Digest, InTeam, Key, Team};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Chore {
    /// Compare the bucket's listing with the catalog. Each new leader does.
    Audit,
    /// Read the fingerprints. Until that is done, the cluster takes none.
    Load,
    /// Read the records that the catalog lacks. Those under this prefix have been removed.
    #[serde(rename = "Survey")]
    Scan(Option<InTeam<String>>),
    /// Store the fingerprint key that has this intermediate.
    FingerprintKey(InTeam<u64>),
    /// Store the fingerprint pair that has this key.
    FingerprintPair(InTeam<u64>),
    Blob(Digest),
    /// The record under this name.
    Record(Key),
    /// The record under this name has vanished. It is written again, unless it was removed.
    Repair(Key),
    /// Tell other clusters that the entry of this name is in use.
    Use(Key),
    Block(InTeam<Digest>),
    /// The latest runs of this job, from which an empty cluster knows what it will ask for.
    Job(InTeam<String>),
}

impl Chore {
    /// Blobs and the work on the whole bucket are of no team.
    pub fn team(&self) -> Option<Team> {
        match self {
            Chore::Audit | Chore::Load | Chore::Scan(None) | Chore::Blob(_) => None,
            Chore::Scan(Some(name)) | Chore::Job(name) => Some(name.team),
            Chore::FingerprintKey(number) | Chore::FingerprintPair(number) => Some(number.team),
            Chore::Record(name) | Chore::Repair(name) | Chore::Use(name) => Some(name.team()),
            Chore::Block(id) => Some(id.team),
        }
    }

    /// The oldest protocol version that has this chore.
    pub(super) fn protocol(&self) -> u32 {
        match self {
            Chore::Load
            | Chore::Scan(_)
            | Chore::FingerprintKey(_)
            | Chore::FingerprintPair(_)
            | Chore::Blob(_)
            | Chore::Record(_) => self.team().unwrap_or_default().protocol(),
            Chore::Audit | Chore::Repair(_) | Chore::Use(_) | Chore::Block(_) | Chore::Job(_) => 3,
        }
    }
}

/// Numbers each setting of a chore, so that one which is set again while it is being done stays.
pub type Serial = u64;

/// Marks what the catalog had before it had the bucket. Such a chore never stands for a removal.
const INHERITED: Serial = 0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    /// Without a bucket there are no chores.
    url: Option<String>,
    chores: BTreeMap<Chore, Serial>,
    serial: Serial,
    /// Whether the scan has been put off, so that the catalog has only what was asked for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unread: bool,
}

impl Backlog {
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    pub fn count(&self) -> usize {
        self.chores.len()
    }

    /// The latest serial. No present chore has a higher one.
    pub fn serial(&self) -> Serial {
        self.serial
    }

    /// The chores after `bound`, in the order of their kinds.
    pub fn starting(&self, bound: Bound<&Chore>) -> impl Iterator<Item = (&Chore, Serial)> {
        self.chores.range((bound, Bound::Unbounded)).map(|(chore, &serial)| (chore, serial))
    }

    pub fn has(&self, chore: &Chore) -> bool {
        self.chores.contains_key(chore)
    }

    pub fn serial_of(&self, chore: &Chore) -> Option<Serial> {
        self.chores.get(chore).copied()
    }

    /// Whether the bucket has been given the record of an entry that is in the catalog.
    pub fn is_written(&self, name: &Key) -> bool {
        !self.has(&Chore::Record(name.clone())) && !self.has(&Chore::Repair(name.clone()))
    }

    /// Whether the bucket holds this blob of the catalog's.
    pub fn is_saved(&self, digest: Digest) -> bool {
        self.url.is_some() && !self.has(&Chore::Blob(digest))
    }

    pub fn is_unread(&self) -> bool {
        self.unread
    }

    /// Whether the cluster has read all that it means to of what the bucket held at first.
    pub fn is_loaded(&self) -> bool {
        !self.has(&Chore::Load) && !self.has(&Chore::Scan(None))
    }

    pub fn scans(&self) -> impl Iterator<Item = (&Chore, Serial)> {
        self.starting(Bound::Excluded(&Chore::Load))
            .take_while(|(chore, _)| matches!(chore, Chore::Scan(_)))
    }

    /// Whether the bucket's record for this key is out of date, and must not be read back.
    pub fn supersedes(&self, key: &Key) -> bool {
        let covers =
            |it: &InTeam<String>| it.team == key.team() && key.prefix().starts_with(&it.name);
        let removed =
            |(chore, _): (&Chore, _)| matches!(chore, Chore::Scan(Some(it)) if covers(it));
        key.names().any(|name| self.has(&Chore::Record(name.into_owned())))
            || self.scans().any(removed)
    }

    pub(super) fn start_over(
        &mut self,
        url: Option<String>,
        inherited: impl Iterator<Item = Chore>,
    ) {
        self.chores = inherited.filter(|_| url.is_some()).map(|chore| (chore, INHERITED)).collect();
        (self.url, self.unread) = (url, false);
        self.set([Chore::Load, Chore::Scan(None)]);
    }

    pub(super) fn put_off_scan(&mut self) {
        self.unread |= self.chores.remove(&Chore::Scan(None)).is_some();
    }

    pub(super) fn resume_scan(&mut self) {
        if std::mem::take(&mut self.unread) {
            self.set([Chore::Scan(None)]);
        }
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

/// The chores that end with the key's entry.
pub(super) fn upkeep(key: &Key) -> impl Iterator<Item = Chore> {
    let repairs = key.names().map(|name| Chore::Repair(name.into_owned()));
    repairs.chain([Chore::Use(key.shared_name().into_owned())])
}
