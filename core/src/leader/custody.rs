//! Whether a blob is within reach, and whom to tell when a node gains or loses one.

use super::copies::Urgency;
use super::{Leader, Step};
use crate::chunks::CHUNK_BYTES;
use crate::{Blob, Entry, NodeId, Slot};

impl Leader {
    /// Whether every blob of the entry is held by a node that is up, or can be had from the bucket.
    pub(super) fn is_whole(&self, entry: &Entry, step: &Step) -> bool {
        let held = |slot| !self.holdings.holders(slot).is_empty() || self.sources.has_arrived(slot);
        entry.blobs().all(|blob| {
            step.catalog.blobs().slot(blob.digest).is_some_and(held) || self.in_bucket(blob, step)
        })
    }

    pub(super) fn in_bucket(&self, blob: Blob, step: &Step) -> bool {
        step.catalog.backlog().is_saved(blob.digest) && self.recalls.outage().is_none()
    }

    /// Takes it that a node holds what it has put: waiters ask before its own report can be here.
    pub(super) fn credit(&mut self, node: NodeId, entry: &Entry, step: &Step) {
        let slots = step.catalog.blobs().slots_of(entry);
        if self.roster.is_up(node) {
            // A small copy is mostly overhead, which is less in a batch and then delays no put.
            let is_small = entry.size() <= CHUNK_BYTES as u64;
            for slot in slots {
                let is_new = self.holdings.holders(slot).is_empty();
                self.gain(node, slot, Urgency::Fresh);
                if is_new && is_small {
                    self.copies.postpone(slot);
                }
            }
        } else {
            self.retention.away_with(node, &slots.collect());
        }
    }

    pub(super) fn gain(&mut self, node: NodeId, slot: Slot, urgency: Urgency) {
        let Some(seat) = self.roster.seat(node) else { return };
        self.holdings.gain(&seat.member, slot);
        self.retention.settled(slot);
        self.copies.arrived(node, slot);
        self.copies.examine(slot, urgency, &self.roster, &self.holdings);
    }

    pub(super) fn lose(&mut self, node: NodeId, slot: Slot) {
        self.holdings.lose(node, slot);
        self.note_if_unheld(slot);
        self.copies.examine(slot, Urgency::Repair, &self.roster, &self.holdings);
    }

    pub(super) fn note_if_unheld(&mut self, slot: Slot) {
        if self.holdings.holders(slot).is_empty() {
            self.retention.unheld(slot);
        }
    }
}
