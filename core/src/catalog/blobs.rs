//! The blob table: every blob that an entry refers to, with its slot and its reference count.

use std::collections::HashMap;

use super::Listing;
use crate::tally::Tally;
use crate::{Blob, Digest, Entry, Slot};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BlobTable {
    rows: HashMap<Digest, Row>,
    blobs: HashMap<Slot, Blob>,
    /// The references that come from pinned entries.
    pins: Tally<Blob>,
    next_slot: Slot,
    bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Row {
    slot: Slot,
    references: u64,
}

/// The rows that came and went with some changes.
#[derive(Debug, Default)]
pub struct Turnover {
    pub added: Vec<Digest>,
    pub dropped: Vec<(Digest, Slot)>,
}

impl BlobTable {
    pub fn slot(&self, digest: Digest) -> Option<Slot> {
        self.rows.get(&digest).map(|row| row.slot)
    }

    pub fn blob(&self, slot: Slot) -> Option<Blob> {
        self.blobs.get(&slot).copied()
    }

    /// The slots of an entry that is in the catalog.
    pub fn slots_of(&self, entry: &Entry) -> impl Iterator<Item = Slot> {
        entry.blobs().filter_map(|blob| self.slot(blob.digest))
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = (Slot, Blob)> {
        self.blobs.iter().map(|(&slot, &blob)| (slot, blob))
    }

    pub fn is_pinned(&self, blob: Blob) -> bool {
        self.pins.get(blob) > 0
    }

    pub fn pinned(&self) -> impl Iterator<Item = Blob> {
        self.pins.keys()
    }

    pub(super) fn add_references(&mut self, listing: &Listing, turnover: &mut Turnover) {
        for blob in listing.entry.blobs() {
            let row = self.rows.entry(blob.digest).or_insert_with(|| {
                let slot = self.next_slot;
                self.next_slot += 1;
                self.blobs.insert(slot, blob);
                self.bytes += blob.size;
                turnover.added.push(blob.digest);
                Row { slot, references: 0 }
            });
            row.references += 1;
            if listing.pinned {
                self.pins.add(blob);
            }
        }
    }

    pub(super) fn drop_references(&mut self, listing: &Listing, turnover: &mut Turnover) {
        for blob in listing.entry.blobs() {
            if listing.pinned {
                self.pins.subtract(blob);
            }
            let row = self.rows.get_mut(&blob.digest).expect("every blob of an entry has a row");
            row.references -= 1;
            if row.references == 0 {
                turnover.dropped.push((blob.digest, row.slot));
                self.bytes -= self.blobs.remove(&row.slot).map_or(0, |blob| blob.size);
                self.rows.remove(&blob.digest);
            }
        }
    }

    pub(super) fn save(&self) -> (Vec<(Slot, Blob)>, Slot) {
        (self.iter().collect(), self.next_slot)
    }

    /// The table with no references yet: its entries add theirs.
    pub(super) fn restore(blobs: Vec<(Slot, Blob)>, next_slot: Slot) -> BlobTable {
        let rows = blobs.iter().map(|&(slot, blob)| (blob.digest, Row { slot, references: 0 }));
        BlobTable {
            rows: rows.collect(),
            bytes: blobs.iter().map(|(_, blob)| blob.size).sum(),
            blobs: blobs.into_iter().collect(),
            pins: Tally::default(),
            next_slot,
        }
    }
}
