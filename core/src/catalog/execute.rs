//! What each command does to the catalog.

use std::sync::Arc;

use super::backlog::records;
use super::{Catalog, Chore, Command, Fate, FingerprintRow, Listing, Outcome, Turnover, entries};
use crate::{Entry, Key, Time, Uid, limits};

/// Why an entry leaves the catalog.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Departure {
    /// It is not wanted, and leaves the bucket too.
    Removed,
    /// There is no room for it, or nobody holds it. What the bucket has may be read back.
    Forgotten,
}

impl Catalog {
    pub(super) fn execute(
        &mut self,
        command: &Command,
        at: Time,
        turnover: &mut Turnover,
    ) -> Outcome {
        match command {
            Command::Put { entry, replaces } => return self.put(entry, replaces, at, turnover),
            Command::Remove(_) | Command::RemovePrefix(_) if self.is_backlogged() => {
                return Outcome::Backlogged;
            }
            // The bucket may have entries that the catalog lacks, so it gets a chore either way.
            Command::Remove(key) => {
                self.backlog.set(records(key));
                let found = self.entries.rivals(key).next().map(|entry| entry.uid);
                return self.remove_all(found, turnover);
            }
            Command::RemovePrefix(prefix) => {
                self.backlog.set([Chore::Survey(Some(prefix.clone()))]);
                let found = self.entries.with_prefix(prefix).map(|listing| listing.entry.uid);
                return self.remove_all(Vec::from_iter(found), turnover);
            }
            Command::Pin { key, pinned } => return Outcome::Pinned(self.pin(key, *pinned, at)),
            Command::Touch(uids) => uids.iter().for_each(|&uid| self.entries.touch(uid, at)),
            Command::Count(hits) => {
                self.hits.extend(
                    hits.iter().copied().filter(|&(uid, _)| self.entries.get(uid).is_some()),
                );
            }
            Command::Expire(expired) => {
                let why = self.housekeeping();
                for &(used, uid) in expired {
                    if self.unpinned(uid).is_some_and(|listing| listing.used == used) {
                        self.remove(uid, why, Fate::Expired, turnover);
                    }
                }
            }
            Command::Abandon(uids) => {
                for &uid in uids {
                    if self.unpinned(uid).is_some() {
                        self.remove(uid, Departure::Forgotten, Fate::Unheld, turnover);
                    }
                }
            }
            Command::Bucket(command) => self.follow(command, at, turnover),
            Command::RegisterKey { .. } | Command::RegisterValue { .. }
                if self.backlog.has(&Chore::Load) =>
            {
                return Outcome::Loading;
            }
            &Command::RegisterKey { key, intermediate } => {
                let registered = self.register(FingerprintRow::Key { key, intermediate });
                return registered.map_or(Outcome::Full, |_| Outcome::Done);
            }
            Command::RegisterValue { intermediate, value } => {
                let registered =
                    self.fingerprints.key_of(*intermediate).map_or(Some(false), |key| {
                        self.register(FingerprintRow::Pair { key, value: value.clone() })
                    });
                return registered.map_or(Outcome::Full, Outcome::Registered);
            }
            Command::Close(round) => self.rounds.close(round.clone(), at),
            Command::End { round, verdict } => self.rounds.end(*round, verdict.clone(), at),
            Command::Upgrade(protocol) => self.protocol = self.protocol.max(*protocol),
        }
        Outcome::Done
    }

    /// Whether so much more would fit, if all were forgotten that may be.
    pub(super) fn has_room_for(&self, weight: u64) -> bool {
        self.fingerprints.weight() + self.entries.pinned_weight() + weight <= limits::CATALOG_BYTES
    }

    /// Whether the row went in, or `None` if there is no room for it.
    fn register(&mut self, row: FingerprintRow) -> Option<bool> {
        let chore = row.chore();
        let inserted = self.has_room_for(row.weight()).then(|| self.fingerprints.insert(row))?;
        self.backlog.set(inserted.then_some(chore));
        Some(inserted)
    }

    fn put(
        &mut self,
        entry: &Arc<Entry>,
        replaces: &[Uid],
        at: Time,
        turnover: &mut Turnover,
    ) -> Outcome {
        let rivals: Vec<Uid> = self.entries.rivals(&entry.key).map(|rival| rival.uid).collect();
        if let Some(&winner) = rivals.iter().find(|rival| !replaces.contains(rival)) {
            return Outcome::Taken(winner);
        } else if !self.has_room_for(entries::weight(entry)) {
            return Outcome::Full;
        }
        // It is the key that was pinned.
        let pinned = rivals.iter().any(|&rival| self.unpinned(rival).is_none());
        let listing = Listing { entry: entry.clone(), used: at, pinned };
        // References are added first, so that a blob in both entries keeps its slot.
        let known = turnover.added.len();
        self.blobs.add_references(&listing, turnover);
        let why = self.housekeeping();
        for rival in rivals {
            self.remove(rival, why, Fate::Replaced, turnover);
        }
        self.entries.insert(listing);
        let new_blobs = turnover.added[known..].iter().copied().map(Chore::Blob);
        self.backlog.set(records(&entry.key).chain(new_blobs));
        Outcome::Created(entry.uid)
    }

    /// This counts as a use, so that an entry does not expire the moment that it is unpinned.
    fn pin(&mut self, key: &Key, pinned: bool, at: Time) -> bool {
        let uid = self.entries.rivals(key).next().map(|entry| entry.uid);
        let Some(old) = uid.and_then(|uid| self.entries.remove(uid)) else { return false };
        let unchanged = &mut Turnover::default();
        self.insert(Listing { entry: old.entry.clone(), used: at, pinned }, unchanged);
        self.blobs.drop_references(&old, unchanged);
        self.backlog.set(records(&old.entry.key));
        true
    }

    /// How an entry goes that has expired or been replaced. Unlike a removal, that cannot be
    /// refused for want of room for its tombstone.
    fn housekeeping(&self) -> Departure {
        if self.is_backlogged() { Departure::Forgotten } else { Departure::Removed }
    }

    fn unpinned(&self, uid: Uid) -> Option<&Listing> {
        self.entries.listing(uid).filter(|listing| !listing.pinned)
    }

    pub(super) fn insert(&mut self, listing: Listing, turnover: &mut Turnover) {
        self.blobs.add_references(&listing, turnover);
        self.entries.insert(listing);
    }

    fn remove_all(
        &mut self,
        uids: impl IntoIterator<Item = Uid>,
        turnover: &mut Turnover,
    ) -> Outcome {
        let removed = uids
            .into_iter()
            .filter(|&uid| self.remove(uid, Departure::Removed, Fate::Removed, turnover));
        Outcome::Removed(removed.count() as u64)
    }

    pub(super) fn remove(
        &mut self,
        uid: Uid,
        why: Departure,
        fate: Fate,
        turnover: &mut Turnover,
    ) -> bool {
        let Some(listing) = self.entries.remove(uid) else { return false };
        self.hits.remove(&uid);
        self.fates.note(&listing.entry.key, self.changed, fate);
        let known = turnover.dropped.len();
        self.blobs.drop_references(&listing, turnover);
        let blobs = turnover.dropped[known..].iter().map(|&(digest, _)| Chore::Blob(digest));
        let records = records(&listing.entry.key);
        match why {
            Departure::Removed => self.backlog.set(records.chain(blobs)),
            // A record's chore stays while it can, since it may stand for an earlier removal.
            Departure::Forgotten if self.is_backlogged() => {
                self.backlog.cancel(records.chain(blobs))
            }
            Departure::Forgotten => {
                self.backlog.cancel(blobs);
                self.backlog.cancel_inherited(records);
            }
        }
        true
    }
}
