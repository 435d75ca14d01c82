//! Lets a node evict or stop, once its last copies have moved to wherever they are worth a place.
//!
//! Evictions pass through the leader, so that two holders never each leave a blob to the other.

use super::placement::Urgency;
use super::state::{Leader, Standing};
use super::step::Step;
use super::voters;
use crate::uplink::Answer;
use crate::{AskId, BlobId, BlobIds};

impl Leader {
    pub(super) fn evict(&mut self, ask_id: AskId, blobs: BlobIds, insist: bool, step: &mut Step) {
        let node = ask_id.node;
        if !insist && self.roles.tell(node, &self.roster, &self.holdings, step) {
            return step.answer(ask_id, Answer::Reconsider);
        }
        let blobs = blobs & self.holdings.of(node);
        for blob_id in &blobs {
            self.holdings.set_parting(node, blob_id, true);
            self.roles.changed(blob_id);
            let blob = step.catalog.blobs().blob(blob_id);
            let is_safe = self.is_kept(blob_id) || blob.is_some_and(|it| self.in_bucket(it, step));
            if !is_safe && self.copies.may_move(blob_id) {
                self.review(blob_id, Urgency::Displaced, step);
            }
        }
        self.standing.insert(ask_id, Standing::Eviction);
        self.evictions.insert(ask_id, blobs);
    }

    /// The node has stopped waiting, and will report what it has evicted.
    pub(super) fn call_off_eviction(&mut self, ask_id: AskId) {
        for blob_id in self.evictions.remove(&ask_id).unwrap_or_default() {
            self.holdings.set_parting(ask_id.node, blob_id, false);
            self.roles.changed(blob_id);
        }
    }

    /// Allows each eviction whose last copies have moved, or cannot.
    pub(super) fn allow_evictions(&mut self, step: &mut Step) {
        let is_clear = |blobs: &BlobIds| !blobs.iter().any(|blob_id| self.is_moving(blob_id));
        let clear = self.evictions.iter().filter(|(_, blobs)| is_clear(blobs));
        for ask_id in Vec::from_iter(clear.map(|(&ask_id, _)| ask_id)) {
            for blob_id in self.evictions.remove(&ask_id).unwrap_or_default() {
                self.lose(ask_id.node, blob_id, step);
                if self.roles.is_promised(blob_id) {
                    // Its repair waits until the node has told its new prices.
                    self.copies.postpone(blob_id);
                } else {
                    self.copies.evicted(blob_id);
                }
            }
            step.answer(ask_id, Answer::Done);
        }
    }

    pub(super) fn leave(&mut self, ask_id: AskId, step: &Step) {
        self.standing.insert(ask_id, Standing::Leave);
        self.roster.leave(ask_id.node);
        for blob_id in self.holdings.of(ask_id.node).clone() {
            self.review(blob_id, Urgency::Repair, step);
        }
    }

    /// Tells each stopping node that has handed over all it can that it may go.
    pub(super) fn dismiss_leavers(&self, step: &mut Step) {
        let now = step.now;
        let is_unsettled = || voters::plan(self.me, &self.roster, now).is_some();
        let leavers =
            self.standing.iter().filter(|(_, standing)| matches!(standing, Standing::Leave));
        for (&ask_id, _) in leavers {
            let votes = self.roster.voters().contains(&ask_id.node);
            let must_wait = self.changing_voters
                || (votes && is_unsettled())
                || self.holdings.of(ask_id.node).iter().any(|blob_id| self.is_moving(blob_id));
            if !must_wait {
                step.answer(ask_id, Answer::Done);
            }
        }
    }

    fn is_kept(&self, blob_id: BlobId) -> bool {
        self.holdings.lasting(blob_id, &self.roster).any(|it| self.roster.is_staying(it.id))
    }

    /// Whether the blob's only lasting copy is still being made.
    fn is_moving(&self, blob_id: BlobId) -> bool {
        self.copies.is_pending(blob_id) && !self.is_kept(blob_id)
    }
}
