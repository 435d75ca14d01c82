//! The changes that keep the catalog and the bucket in step.

use serde::{Deserialize, Serialize};

use super::backlog::records;
use super::{Catalog, Chore, FingerprintRow, Listing, Serial, Turnover, entries};
use crate::{Digest, Time, limits};

/// Tombstones that may pile up while the bucket does not follow.
const TOMBSTONES: usize = 100_000;
const PREFIX_TOMBSTONES: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum BucketCommand {
    /// The cluster uses this bucket from now on, and knows nothing of what is in it.
    Attach(Option<String>),
    /// Entries that were read from it. Only one that a worker waits for may push others out.
    Restore {
        listings: Vec<Listing>,
        wanted: bool,
    },
    Load(Vec<FingerprintRow>),
    Followed(Vec<(Chore, Serial)>),
    /// Its copy of this blob is missing or damaged.
    Lost(Digest),
}

impl BucketCommand {
    pub(super) fn weight(&self) -> u64 {
        let of_chore = |(chore, _): &(Chore, Serial)| match chore {
            Chore::Record(name) => 64 + name.size(),
            _ => 64,
        };
        match self {
            BucketCommand::Attach(_) | BucketCommand::Lost(_) => 0,
            BucketCommand::Restore { listings, .. } => {
                listings.iter().map(|listing| entries::weight(&listing.entry)).sum()
            }
            BucketCommand::Load(rows) => rows.iter().map(FingerprintRow::weight).sum(),
            BucketCommand::Followed(chores) => chores.iter().map(of_chore).sum(),
        }
    }
}

impl Catalog {
    pub(super) fn follow(&mut self, command: &BucketCommand, at: Time, turnover: &mut Turnover) {
        match command {
            BucketCommand::Attach(url) => self.attach(url.clone()),
            BucketCommand::Restore { listings, wanted } => {
                for listing in listings {
                    self.restore(Listing { used: at, ..listing.clone() }, *wanted, turnover);
                }
            }
            BucketCommand::Load(rows) => {
                for row in rows {
                    if self.has_room_for(row.weight()) {
                        self.fingerprints.insert(row.clone());
                    }
                }
            }
            BucketCommand::Followed(chores) => {
                chores.iter().for_each(|(chore, serial)| self.backlog.finish(chore, *serial));
            }
            BucketCommand::Lost(digest) => {
                self.backlog.set(self.blobs.slot(*digest).map(|_| Chore::Blob(*digest)));
            }
        }
    }

    /// Whether there is no room for another tombstone. Each of the other chores stands for
    /// something in the catalog, and is bounded with it.
    pub(super) fn is_backlogged(&self) -> bool {
        let things = 2 * self.entries.count() + self.blobs.count() + self.fingerprints.row_count();
        self.backlog.count() >= things + TOMBSTONES
            || self.backlog.surveys().count() >= PREFIX_TOMBSTONES
    }

    fn attach(&mut self, url: Option<String>) {
        let entries = self.entries.iter().flat_map(|listing| records(&listing.entry.key));
        let blobs = self.blobs.iter().map(|(_, blob)| Chore::Blob(blob.digest));
        let fingerprints = self.fingerprints.rows().map(|row| row.chore());
        self.backlog.start_over(url, entries.chain(blobs).chain(fingerprints));
    }

    fn restore(&mut self, listing: Listing, wanted: bool, turnover: &mut Turnover) {
        let (entry, weight) = (&listing.entry, entries::weight(&listing.entry));
        let fits = match wanted {
            true => self.has_room_for(weight),
            false => self.weight() + weight <= limits::CATALOG_BYTES,
        };
        if self.entries.get(entry.uid).is_some() {
            return;
        }
        if self.backlog.supersedes(&entry.key) {
            // Only now is it known what the removal covered.
            let unused = entry.blobs().filter(|blob| self.blobs.slot(blob.digest).is_none());
            self.backlog
                .set(records(&entry.key).chain(unused.map(|blob| Chore::Blob(blob.digest))));
        } else if fits && self.entries.rivals(&entry.key).next().is_none() {
            self.insert(listing, turnover);
        }
    }
}
