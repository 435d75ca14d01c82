//! Whether a blob is within reach, and whom to tell when a node gains or loses one.

use super::copies::Copies;
use super::placement::{Layout, Urgency};
use super::roster::NodeState;
use super::state::Leader;
use super::step::Step;
use crate::chunks::CHUNK_BYTES;
use crate::{Blob, BlobId, Digest, Entry, NodeId, Uid};

impl Leader {
    /// Whether every blob of the entry is held by a node that is up, or `reader` can have it from
    /// the bucket.
    pub(super) fn is_whole(&self, entry: &Entry, reader: NodeId, step: &Step) -> bool {
        let held = |blob_id| {
            !self.holdings.holders(blob_id).is_empty() || self.sources.has_arrived(blob_id)
        };
        entry.blobs().all(|blob| {
            step.catalog.blobs().id_of(blob.digest).is_some_and(held)
                || self.can_restore(reader, blob, step)
        })
    }

    pub(super) fn in_bucket(&self, blob: Blob, step: &Step) -> bool {
        step.catalog.backlog().is_saved(blob.digest) && self.bucket_lookups.outage().is_none()
    }

    /// One node's trouble with the bucket is its own, and so is the leader's. The bucket is down
    /// for all once the leader and another node have failed to read it.
    pub(super) fn can_restore(&self, reader: NodeId, blob: Blob, step: &Step) -> bool {
        let has_trouble = |node: &NodeState| node.bucket_trouble.is_some();
        let another_failed =
            || self.roster.nodes().any(|node| node.member.id != self.me && has_trouble(node));
        let is_down =
            self.bucket_lookups.outage().is_some() && (reader == self.me || another_failed());
        step.catalog.backlog().is_saved(blob.digest)
            && !is_down
            && !self.roster.get(reader).is_some_and(has_trouble)
    }

    pub(super) fn copier(&mut self) -> (&mut Copies, Layout<'_>) {
        let Leader { copies, roster, holdings, roles, .. } = self;
        (copies, Layout { roster, holdings, roles })
    }

    /// The blob's holders have changed, or its worth has.
    pub(super) fn review(&mut self, blob_id: BlobId, urgency: Urgency, step: &Step) {
        self.roles.changed(blob_id);
        let (copies, layout) = self.copier();
        copies.review(blob_id, urgency, &layout, step);
    }

    /// Counts a node as holding what it has put, since waiters ask for the blobs before the node's
    /// own report can arrive.
    pub(super) fn credit(&mut self, node: NodeId, entry: &Entry, step: &Step) {
        let blob_ids = step.catalog.blobs().ids_of(entry);
        if self.roster.is_up(node) {
            // Copying a small entry is mostly overhead, so such copies wait for the next tick and
            // go in a batch, where they delay no put.
            let is_small = entry.size() <= CHUNK_BYTES as u64;
            for blob_id in blob_ids {
                let is_new = self.holdings.holders(blob_id).is_empty();
                self.gain(node, blob_id, Urgency::Fresh, step);
                if is_new && is_small {
                    self.copies.postpone(blob_id);
                }
            }
        } else {
            self.retention.away_with(node, &blob_ids.collect());
        }
    }

    pub(super) fn gain(&mut self, node: NodeId, blob_id: BlobId, urgency: Urgency, step: &Step) {
        if self.roster.get(node).is_some() {
            self.holdings.gain(node, blob_id);
            self.retention.clear_unheld(blob_id);
            self.copies.arrived(node, blob_id);
            self.review(blob_id, urgency, step);
        }
    }

    pub(super) fn lose(&mut self, node: NodeId, blob_id: BlobId, step: &Step) {
        if self.holdings.of(node).contains(blob_id) {
            self.holdings.lose(node, blob_id);
            self.roles.lost(node, blob_id);
            self.review(blob_id, Urgency::Repair, step);
        }
        self.note_if_unheld(blob_id);
    }

    /// The blob has left the catalog.
    pub(super) fn forget(&mut self, blob_id: BlobId) {
        for node in self.holdings.holders(blob_id).to_vec() {
            self.holdings.lose(node, blob_id);
            self.roles.lost(node, blob_id);
        }
        self.copies.dropped(blob_id);
        self.retention.clear_unheld(blob_id);
    }

    /// These entries may now be worth a second copy that they were not before.
    pub(super) fn revalued(&mut self, uids: impl IntoIterator<Item = Uid>, step: &Step) {
        let entries = uids.into_iter().filter_map(|uid| step.catalog.entries().get(uid));
        for blob_id in entries.flat_map(|entry| step.catalog.blobs().ids_of(entry)) {
            if self.copies.used(blob_id) {
                self.review(blob_id, Urgency::Repair, step);
            }
        }
    }

    /// The bucket has turned out to lack these blobs.
    pub(super) fn unsaved(&mut self, digests: &[Digest], step: &Step) {
        let blob_ids = digests.iter().filter_map(|&digest| step.catalog.blobs().id_of(digest));
        blob_ids.for_each(|blob_id| self.note_if_unheld(blob_id));
    }

    pub(super) fn note_if_unheld(&mut self, blob_id: BlobId) {
        if self.holdings.holders(blob_id).is_empty() {
            self.retention.unheld(blob_id);
        }
    }
}
