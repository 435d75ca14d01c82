//! The changes that keep the catalog and the bucket in step.

use super::backlog::{Chore, records};
use super::blobs::BlobChanges;
use super::change::BucketCommand;
use super::entries::{self, Listing};
use super::state::Catalog;
use crate::{Scope, Team, Time, limits};

// Replicas must agree on these limits: change them only with a new protocol version, through
// `protocol::Rules`.

/// Tombstones that may pile up while the bucket does not follow.
const TOMBSTONES: usize = 100_000;
const PREFIX_TOMBSTONES: usize = 256;

impl Catalog {
    pub(super) fn execute_bucket(
        &mut self,
        command: &BucketCommand,
        at: Time,
        blob_changes: &mut BlobChanges,
    ) {
        match command {
            BucketCommand::Attach(url) => self.attach(url.clone()),
            BucketCommand::Restore { listings, wanted } => {
                for Listing { entry, pinned, .. } in listings {
                    let listing = Listing { adopted: true, ..self.listing(entry, *pinned, at) };
                    self.restore(listing, *wanted, blob_changes);
                }
            }
            BucketCommand::Load(rows) => {
                for row in rows {
                    if self.check_room_for(row).is_ok() {
                        self.fingerprints.insert(row.clone());
                    }
                }
            }
            BucketCommand::Followed(chores) => {
                chores.iter().for_each(|(chore, serial)| self.backlog.finish(chore, *serial));
            }
            BucketCommand::Lost(digest) => {
                self.backlog.set(self.blobs.id_of(*digest).map(|_| Chore::Blob(*digest)));
            }
            BucketCommand::Missing { blobs, records } => {
                let blobs = blobs.iter().filter(|&&digest| self.blobs.id_of(digest).is_some());
                let records = records.iter().filter(|name| self.entries.named(name).is_some());
                let repairs = records.cloned().map(Chore::Repair);
                self.backlog.set(blobs.copied().map(Chore::Blob).chain(repairs));
            }
            BucketCommand::MissingRows(chores) => {
                let rows = chores.iter().filter(|chore| self.fingerprints.row(chore).is_some());
                self.backlog.set(rows.cloned());
            }
            BucketCommand::PutOffScan => self.backlog.put_off_scan(),
            BucketCommand::Scan => self.backlog.resume_scan(),
            BucketCommand::Blocks(blocks) => {
                for block in blocks {
                    // With a chore, it has been lifted or made again since the bucket had it.
                    if !self.backlog.has(&Chore::Block(block.id())) {
                        self.block(block, blob_changes);
                    }
                }
            }
            BucketCommand::Job(name, runs) => self.statistics.jobs.adopt(name, runs),
        }
    }

    /// Whether there is no room for another tombstone. Each of the other chores stands for
    /// something in the catalog, and is bounded with it.
    pub(super) fn is_backlogged(&self) -> bool {
        let things = 2 * self.entries.count() + self.blobs.count() + self.fingerprints.row_count();
        let upkeep = if self.rules().bucket_upkeep { 3 * self.entries.count() } else { 0 };
        let removes_much = self.backlog.scans().count() >= PREFIX_TOMBSTONES;
        self.backlog.count() >= things + self.blocks.count() + upkeep + TOMBSTONES
            || (removes_much && !self.shares.has_teams())
    }

    /// Each team has room of its own for the removals of prefixes.
    pub(super) fn may_remove(&self, team: Team) -> bool {
        let scans = self.backlog.scans().filter(|(chore, _)| chore.team() == Some(team));
        !self.is_backlogged() && scans.count() < PREFIX_TOMBSTONES
    }

    fn attach(&mut self, url: Option<String>) {
        let entries = self.entries.iter().flat_map(|listing| records(&listing.entry.key));
        let blobs = self.blobs.iter().map(|(_, blob)| Chore::Blob(blob.digest));
        let fingerprints = self.fingerprints.rows(Scope::All).map(|row| row.chore());
        let blocks = self.blocks.within(Scope::All).map(|block| Chore::Block(block.id()));
        self.backlog.start_over(url, entries.chain(blobs).chain(fingerprints).chain(blocks));
    }

    fn restore(&mut self, listing: Listing, wanted: bool, blob_changes: &mut BlobChanges) {
        let (entry, weight) = (&listing.entry, entries::weight(&listing.entry));
        let fits = match wanted {
            true => self.has_room_for(weight),
            false => self.weight() + weight <= limits::CATALOG_BYTES,
        };
        if self.entries.get(entry.uid).is_some() {
            return;
        }
        if self.backlog.supersedes(&entry.key) || self.is_blocked(entry) {
            // The record has been removed, and only reading it has shown which objects to delete.
            let unused = entry.blobs().filter(|blob| self.blobs.id_of(blob.digest).is_none());
            self.backlog
                .set(records(&entry.key).chain(unused.map(|blob| Chore::Blob(blob.digest))));
        } else if fits && self.entries.rivals(&entry.key).next().is_none() {
            self.insert(listing, blob_changes);
        }
    }
}
