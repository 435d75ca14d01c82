//! What each command does to the catalog.

use std::sync::Arc;

use super::backlog::{Chore, records, upkeep};
use super::blobs::BlobChanges;
use super::blocks::Block;
use super::change::{Change, Command, Outcome};
use super::entries::{self, Listing, Returns};
use super::fingerprints::FingerprintRow;
use super::removals::RemovalCause;
use super::state::Catalog;
use super::statistics::Bulletin;
use crate::{Entry, InTeam, Key, Scope, Time, Uid, limits};

/// Why an entry leaves the catalog.
#[derive(Clone, Copy, PartialEq)]
enum Departure {
    /// It is not wanted, and leaves the bucket too.
    Removed,
    /// There is no room for it, or nobody holds it. What the bucket has may be read back.
    Forgotten,
}

impl Catalog {
    /// Applies a change, unless its request has been answered before. The blobs that it adds to
    /// the table and drops from it are appended to `blob_changes`.
    pub fn apply(&mut self, change: &Change, blob_changes: &mut BlobChanges) -> Outcome {
        if let Some(outcome) = change.ask_id.and_then(|ask_id| self.answer(ask_id.id)) {
            return outcome;
        }
        if let Some(age) = change.age {
            self.open_tenure(change.at, age);
        }
        if let Some(begins) = change.trial {
            self.trial_began = begins.then(|| self.age(change.at));
        } else if change.by <= self.protocol {
            // A leader has gone back to a build that cannot call the trial off itself.
            self.trial_began = None;
        }
        change.bulletin.iter().for_each(|bulletin| self.take_in(bulletin, change.at));
        self.changed = change.at;
        let outcome = self.execute(&change.command, change.at, blob_changes);
        if let Some(ask_id) = change.ask_id.filter(|_| outcome != Outcome::Loading) {
            self.answers.make_room(change.at, self.rules());
            self.answers.remember(ask_id.id, outcome, change.at);
        }
        while self.weight() > limits::CATALOG_BYTES {
            let Some(least_used) = self.first_to_go() else { break };
            self.remove(least_used, Departure::Forgotten, RemovalCause::CrowdedOut, blob_changes);
        }
        outcome
    }

    fn take_in(&mut self, bulletin: &Bulletin, at: Time) {
        self.statistics.apply(bulletin, at);
        if self.rules().bucket_upkeep && !bulletin.runs.is_empty() && !self.is_backlogged() {
            self.backlog.set(bulletin.runs.iter().map(|(job, _)| Chore::Job(job.clone())));
        }
    }

    fn open_tenure(&mut self, at: Time, age: Time) {
        self.offset_ms = at.offset_from(age);
        if self.rules().answers_follow_the_clock {
            self.answers.shift(at.offset_from(self.changed));
        }
        if self.rules().bucket_upkeep {
            self.backlog.set([Chore::Audit]);
        }
    }

    fn execute(&mut self, command: &Command, at: Time, blob_changes: &mut BlobChanges) -> Outcome {
        match command {
            Command::Put { entry, replaces } => return self.put(entry, replaces, at, blob_changes),
            Command::Remove(key) if !self.may_remove(key.team()) => return Outcome::Backlogged,
            Command::RemovePrefix(it) if !self.may_remove(it.team) => return Outcome::Backlogged,
            // The bucket may have entries that the catalog lacks, so it gets a chore either way.
            Command::Remove(key) => {
                self.backlog.resume_scan();
                self.backlog.set(records(key));
                let found = self.entries.rivals(key).next().map(|entry| entry.uid);
                return self.remove_all(found, blob_changes);
            }
            Command::RemovePrefix(prefix) => {
                self.backlog.resume_scan();
                self.backlog.set([Chore::Scan(Some(prefix.clone()))]);
                let found = self.entries.with_prefix(Scope::Team(prefix.team), &prefix.name);
                let found = Vec::from_iter(found.map(|listing| listing.entry.uid));
                return self.remove_all(found, blob_changes);
            }
            Command::Block(block) => {
                // Its time is the log's, so that a recovery can tell whether it has seen it.
                let block = Arc::new(Block { at, ..Block::clone(block) });
                let outcome = self.block(&block, blob_changes);
                if outcome != Outcome::OverShare {
                    self.backlog.resume_scan();
                    self.backlog.set([Chore::Block(block.id())]);
                }
                return outcome;
            }
            Command::Unblock(ids) => {
                let gone = Vec::from_iter(ids.iter().filter(|&&id| self.blocks.remove(id)));
                self.backlog.set(gone.iter().map(|&&id| Chore::Block(id)));
                return Outcome::Removed(gone.len() as u64);
            }
            Command::Share(shares) => self.shares = shares.clone(),
            Command::Pin { key, pinned } => return self.pin(key, *pinned, at),
            Command::Touch(uids) => uids.iter().for_each(|&uid| self.touch(uid, at)),
            Command::Count(hits) => {
                for &(uid, count) in hits.iter().filter(|(uid, _)| self.entries.get(*uid).is_some())
                {
                    self.hits.insert(uid, count);
                    self.counted.insert(uid, at);
                }
            }
            Command::Expire(expired) => {
                let departure = self.unasked_departure();
                for &(used, uid) in expired {
                    if self.unpinned(uid).is_some_and(|listing| listing.used == used) {
                        self.remove(uid, departure, RemovalCause::Expired, blob_changes);
                    }
                }
            }
            Command::Abandon(uids) => {
                for &uid in uids {
                    if self.unpinned(uid).is_some() {
                        self.remove(uid, Departure::Forgotten, RemovalCause::Unheld, blob_changes);
                    }
                }
            }
            Command::Bucket(command) => self.execute_bucket(command, at, blob_changes),
            Command::RegisterKey { .. } | Command::RegisterValue { .. }
                if self.backlog.has(&Chore::Load) =>
            {
                return Outcome::Loading;
            }
            &Command::RegisterKey { key, intermediate } => {
                let registered = self.register(FingerprintRow::Key { key, intermediate });
                return registered.map_or_else(|refusal| refusal, |_| Outcome::Done);
            }
            Command::RegisterValue { intermediate, value } => {
                let registered = self.fingerprints.key_of(*intermediate).map_or(Ok(false), |key| {
                    self.register(FingerprintRow::Pair { key, value: value.clone() })
                });
                return registered.map_or_else(|refusal| refusal, Outcome::Registered);
            }
            Command::Close(round) => self.rounds.close(round.clone(), at),
            Command::End { round, verdict } => self.rounds.end(*round, verdict.clone(), at),
            &Command::Upgrade(protocol) => {
                (self.protocol, self.trial_began) = (self.protocol.max(protocol), None);
            }
        }
        Outcome::Done
    }

    /// Whether the row went in, unless there is no room for it.
    fn register(&mut self, row: FingerprintRow) -> Result<bool, Outcome> {
        let chore = row.chore();
        self.check_room_for(&row)?;
        let inserted = self.fingerprints.insert(row);
        self.backlog.set(inserted.then_some(chore));
        Ok(inserted)
    }

    pub(super) fn check_room_for(&self, row: &FingerprintRow) -> Result<(), Outcome> {
        match row.weight() {
            weight if !self.may_keep(row.team(), weight) => Err(Outcome::OverShare),
            weight if !self.has_room_for(weight) => Err(Outcome::Full),
            _ => Ok(()),
        }
    }

    pub(super) fn block(&mut self, block: &Arc<Block>, blob_changes: &mut BlobChanges) -> Outcome {
        let InTeam { team, name: content } = block.id();
        let has_room = self.blocks.of_team(team).count() < limits::BLOCKS
            && self.may_keep(team, block.weight());
        if !has_room && self.blocks.get(block.id()).is_none() {
            return Outcome::OverShare;
        }
        self.blocks.insert(block.clone());
        let entries = self.entries.with_prefix(Scope::Team(team), "").map(|it| &it.entry);
        let bad = Vec::from_iter(entries.filter(|it| it.content() == content).map(|it| it.uid));
        let departure = self.unasked_departure();
        for &uid in &bad {
            self.remove(uid, departure, RemovalCause::Blocked, blob_changes);
        }
        Outcome::Removed(bad.len() as u64)
    }

    pub fn is_blocked(&self, entry: &Entry) -> bool {
        self.blocks.get(entry.key.team().own(entry.content())).is_some()
    }

    /// Whether the entry's team may pin it, in place of pinned entries of so many bytes.
    fn may_pin(&self, entry: &Entry, freed: u64) -> bool {
        let team = entry.key.team();
        let bytes = self.entries.account(team).pinned_bytes - freed + entry.size();
        (bytes <= self.shares.most_pinned(team) || entry.size() <= freed)
            && self.may_keep(team, entries::weight(entry))
    }

    fn put(
        &mut self,
        entry: &Arc<Entry>,
        replaces: &[Uid],
        at: Time,
        blob_changes: &mut BlobChanges,
    ) -> Outcome {
        let rivals: Vec<Uid> = self.entries.rivals(&entry.key).map(|rival| rival.uid).collect();
        // A pin belongs to the key, so it passes to the replacing entry.
        let pin = rivals.iter().filter_map(|&it| self.entries.listing(it)).find(|it| it.pinned);
        if self.is_blocked(entry) {
            return Outcome::Blocked;
        } else if let Some(&winner) = rivals.iter().find(|rival| !replaces.contains(rival)) {
            return Outcome::Taken(winner);
        } else if !self.has_room_for(entries::weight(entry)) {
            return Outcome::Full;
        } else if pin.is_some_and(|old| !self.may_pin(entry, old.entry.size())) {
            return Outcome::OverShare;
        }
        let pinned = pin.is_some();
        let listing =
            Listing { returns: self.returns_of(&entry.key, at), ..self.listing(entry, pinned, at) };
        // References are added first, so that a blob in both entries keeps its id.
        let known = blob_changes.added.len();
        self.blobs.add_references(&listing, blob_changes);
        let departure = self.unasked_departure();
        for rival in rivals {
            self.remove(rival, departure, RemovalCause::Replaced, blob_changes);
        }
        self.entries.insert(listing);
        let new_blobs = blob_changes.added[known..].iter().copied().map(Chore::Blob);
        self.backlog.set(records(&entry.key).chain(new_blobs));
        Outcome::Created(entry.uid)
    }

    /// A key that is put again after it was lost has come back, like one that has a hit.
    fn returns_of(&self, key: &Key, at: Time) -> Returns {
        let rival = self.entries.rivals(key).next().and_then(|it| self.entries.listing(it.uid));
        match (rival, self.removals.of(key)) {
            _ if !self.rules().counts_returns => Returns::default(),
            (Some(rival), _) => rival.returns.and_after(self.unused_for(rival, at)),
            (None, Some((lost, RemovalCause::Unheld))) => {
                Returns::default().and_after(at.since(lost))
            }
            (None, _) => Returns::default(),
        }
    }

    fn touch(&mut self, uid: Uid, at: Time) {
        if self.rules().counts_returns {
            self.entries.count_return(uid, self.age(at));
        }
        self.entries.touch(uid, at, self.offset_ms);
        if let Some(entry) = self.entries.get(uid).filter(|_| self.rules().bucket_upkeep) {
            self.backlog.set([Chore::Use(entry.key.shared_name().into_owned())]);
        }
    }

    /// Pinning or unpinning counts as a use, so that an entry does not expire as it is unpinned.
    fn pin(&mut self, key: &Key, pinned: bool, at: Time) -> Outcome {
        let uid = self.entries.rivals(key).next().map(|entry| entry.uid);
        let newly = uid.and_then(|uid| self.unpinned(uid)).filter(|_| pinned);
        if newly.is_some_and(|listing| !self.may_pin(&listing.entry, 0)) {
            return Outcome::OverShare;
        }
        let Some(old) = uid.and_then(|uid| self.entries.remove(uid)) else {
            return Outcome::Pinned(false);
        };
        let new = Listing { returns: old.returns, ..self.listing(&old.entry, pinned, at) };
        self.blobs.set_pinned(&old, pinned);
        self.entries.insert(new);
        self.backlog.set(records(&old.entry.key));
        Outcome::Pinned(true)
    }

    /// How an expired or replaced entry leaves. Unlike a removal, that cannot be refused, so with
    /// no room for a tombstone the entry is only forgotten.
    fn unasked_departure(&self) -> Departure {
        if self.is_backlogged() { Departure::Forgotten } else { Departure::Removed }
    }

    fn unpinned(&self, uid: Uid) -> Option<&Listing> {
        self.entries.listing(uid).filter(|listing| !listing.pinned)
    }

    fn remove_all(
        &mut self,
        uids: impl IntoIterator<Item = Uid>,
        blob_changes: &mut BlobChanges,
    ) -> Outcome {
        let removed = uids.into_iter().filter(|&uid| {
            self.remove(uid, Departure::Removed, RemovalCause::Removed, blob_changes)
        });
        Outcome::Removed(removed.count() as u64)
    }

    fn remove(
        &mut self,
        uid: Uid,
        departure: Departure,
        cause: RemovalCause,
        blob_changes: &mut BlobChanges,
    ) -> bool {
        let Some(listing) = self.entries.remove(uid) else { return false };
        self.hits.remove(&uid);
        self.counted.remove(&uid);
        self.backlog.cancel(upkeep(&listing.entry.key));
        self.removals.note(&listing.entry.key, self.changed, cause);
        let known = blob_changes.dropped.len();
        self.blobs.drop_references(&listing, blob_changes);
        let blobs = blob_changes.dropped[known..].iter().map(|&(digest, _)| Chore::Blob(digest));
        let records = records(&listing.entry.key);
        match departure {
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
