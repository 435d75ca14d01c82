//! Which entries the catalog lets go of: those that nobody uses, and those that nobody holds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::roster::Roster;
use super::step::Step;
use crate::catalog::{Command, Listing};
use crate::interest::{grain, with_delays};
use crate::{BlobId, BlobIds, NodeId, Time, Uid};

/// An idle leader commits a heartbeat this often, so that a restart loses little of the cluster's
/// age.
const RECORD_AGE_EVERY: Duration = Duration::from_secs(60);
const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// The most entries in one command.
const BATCH: usize = 16_384;

pub(super) struct Retention {
    time_to_live: Option<Duration>,
    /// Entries whose use is yet to be recorded.
    used: BTreeSet<Uid>,
    /// Blobs that no linked node holds.
    unheld: BlobIds,
    /// Unheld blobs that no absent node could bring back. A blob must be lost at two sweeps in a
    /// row before its entries are abandoned.
    lost_at_last_sweep: BlobIds,
    /// What each node that is not linked may bring back. `None` is anything.
    away: BTreeMap<NodeId, Option<BlobIds>>,
    swept: Time,
    /// No entry can be overdue before this.
    next_expiry: Time,
}

impl Retention {
    pub fn new(time_to_live: Option<Duration>, roster: &Roster, step: &Step) -> Retention {
        Retention {
            time_to_live,
            used: BTreeSet::new(),
            unheld: step.catalog.blobs().iter().map(|(blob_id, _)| blob_id).collect(),
            lost_at_last_sweep: BlobIds::new(),
            away: roster.nodes().map(|node| (node.member.id, None)).collect(),
            swept: step.now,
            next_expiry: step.now,
        }
    }

    pub fn used(&mut self, uids: Vec<Uid>, step: &Step) {
        let grain = grain(self.time_to_live);
        let stale = |listing: &Listing| {
            listing.adopted || step.catalog.unused_for(listing, step.now) >= grain
        };
        let entries = step.catalog.entries();
        self.used.extend(uids.into_iter().filter(|&uid| entries.listing(uid).is_some_and(stale)));
    }

    pub fn unheld(&mut self, blob_id: BlobId) {
        self.unheld.insert(blob_id);
    }

    /// A node holds the blob, or it has left the catalog.
    pub fn clear_unheld(&mut self, blob_id: BlobId) {
        self.unheld.remove(blob_id);
        self.lost_at_last_sweep.remove(blob_id);
    }

    /// A node that is not linked has these blobs.
    pub fn away_with(&mut self, node: NodeId, blob_ids: &BlobIds) {
        if let Some(held) = self.away.entry(node).or_insert(Some(BlobIds::new())) {
            *held |= blob_ids;
        }
    }

    pub fn replayed(&mut self, node: NodeId) {
        self.away.remove(&node);
    }

    pub fn tick(&mut self, roster: &Roster, step: &mut Step) {
        // Uses go first, so that an entry which has just been used does not expire.
        self.record_uses(step);
        if step.now.since(self.swept) >= SWEEP_EVERY {
            self.swept = step.now;
            self.expire(step);
            self.abandon(roster, step);
        }
    }

    pub fn record_uses(&mut self, step: &mut Step) {
        for batch in Vec::from_iter(std::mem::take(&mut self.used)).chunks(BATCH) {
            step.propose(None, Command::Touch(batch.to_vec()));
        }
    }

    pub fn overdue(&mut self, step: &Step) -> Vec<(Time, Uid)> {
        let Some(span) = self.time_to_live.filter(|_| step.now >= self.next_expiry) else {
            return Vec::new();
        };
        let (span, mut longest, mut overdue) = (with_delays(span), Duration::ZERO, Vec::new());
        for listing in step.catalog.entries().iter().filter(|listing| !listing.pinned) {
            let unused_for = step.catalog.unused_for(listing, step.now);
            longest = longest.max(unused_for);
            overdue.extend((unused_for > span).then_some((listing.used, listing.entry.uid)));
        }
        self.next_expiry = step.now + span.saturating_sub(longest);
        overdue.sort();
        overdue
    }

    fn expire(&mut self, step: &mut Step) {
        let has_bucket = step.catalog.backlog().url().is_some();
        let mut expired = if has_bucket { Vec::new() } else { self.overdue(step) };
        expired.truncate(BATCH);
        let quiet_for = step.now.since(step.catalog.changed());
        if !expired.is_empty() {
            step.propose(None, Command::Expire(expired));
        } else if quiet_for >= RECORD_AGE_EVERY {
            step.propose(None, Command::HEARTBEAT);
        }
    }

    fn abandon(&mut self, roster: &Roster, step: &mut Step) {
        self.away.retain(|&node, _| roster.may_return(node, step.now));
        let lost = self
            .away
            .values()
            .try_fold(self.unheld.clone(), |lost, held| held.as_ref().map(|held| lost - held));
        let lost = lost.unwrap_or_default();
        let due = &lost & &self.lost_at_last_sweep;
        self.lost_at_last_sweep = lost;
        if due.is_empty() {
            return;
        }
        let catalog = step.catalog;
        let is_lost = |listing: &&Listing| {
            listing.entry.blobs().any(|blob| {
                catalog.blobs().id_of(blob.digest).is_some_and(|blob_id| due.contains(blob_id))
                    && !catalog.backlog().is_saved(blob.digest)
            })
        };
        let lost = catalog.entries().iter().filter(|listing| !listing.pinned).filter(is_lost);
        let uids = BTreeSet::from_iter(lost.map(|listing| listing.entry.uid));
        // A blob that outlives this is pinned or in the bucket, and is noted again if that changes.
        self.unheld -= due;
        for batch in Vec::from_iter(uids).chunks(BATCH) {
            step.propose(None, Command::Abandon(batch.to_vec()));
        }
    }
}
