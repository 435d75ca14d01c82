//! The blob table: every blob that an entry refers to, with its slot and its reference count.

use std::collections::HashMap;

use crate::{Blob, Digest, Entry, Slot};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BlobTable {
    rows: HashMap<Digest, Row>,
    blobs: HashMap<Slot, Blob>,
    next_slot: Slot,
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

    pub(super) fn add_reference(&mut self, blob: Blob, turnover: &mut Turnover) {
        let row = self.rows.entry(blob.digest).or_insert_with(|| {
            let slot = self.next_slot;
            self.next_slot += 1;
            self.blobs.insert(slot, blob);
            turnover.added.push(blob.digest);
            Row { slot, references: 0 }
        });
        row.references += 1;
    }

    pub(super) fn drop_reference(&mut self, digest: Digest, turnover: &mut Turnover) {
        let row = self.rows.get_mut(&digest).expect("every blob of an entry has a row");
        row.references -= 1;
        if row.references == 0 {
            turnover.dropped.push((digest, row.slot));
            self.blobs.remove(&row.slot);
            self.rows.remove(&digest);
        }
    }

    pub(super) fn save(&self) -> (Vec<(Slot, Blob)>, Slot) {
        (self.blobs.iter().map(|(&slot, &blob)| (slot, blob)).collect(), self.next_slot)
    }

    /// The table with no references yet: its entries add theirs.
    pub(super) fn restore(blobs: Vec<(Slot, Blob)>, next_slot: Slot) -> BlobTable {
        let rows = blobs.iter().map(|&(slot, blob)| (blob.digest, Row { slot, references: 0 }));
        BlobTable { rows: rows.collect(), blobs: blobs.into_iter().collect(), next_slot }
    }
}
