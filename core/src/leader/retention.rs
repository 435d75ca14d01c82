//! Which entries the catalog lets go of: those that nobody uses, and those that nobody holds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Step;
use super::roster::Roster;
use crate::catalog::{Command, Listing};
use crate::uplink::PING_EVERY;
use crate::{NodeId, Slot, Slots, Time, Uid};

/// An entry's last use is recorded no more often than this, or than ten times in its life.
const COARSEST: Duration = Duration::from_secs(600);
const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// Entries in one command.
const BATCH: usize = 16_384;

pub(super) struct Retention {
    time_to_live: Option<Duration>,
    /// Entries whose use is yet to be recorded.
    used: BTreeSet<Uid>,
    /// Blobs that no linked node holds, and those of them that were so at the last sweep too.
    unheld: Slots,
    doomed: Slots,
    /// What each node that is not linked may bring back. `None` is anything.
    away: BTreeMap<NodeId, Option<Slots>>,
    swept: Time,
}

impl Retention {
    pub fn new(time_to_live: Option<Duration>, roster: &Roster, step: &Step) -> Retention {
        Retention {
            time_to_live,
            used: BTreeSet::new(),
            unheld: step.catalog.blobs().iter().map(|(slot, _)| slot).collect(),
            doomed: Slots::new(),
            away: roster.seats().map(|seat| (seat.member.id, None)).collect(),
            swept: step.now,
        }
    }

    pub fn used(&mut self, uids: Vec<Uid>, step: &Step) {
        let grain = self.grain();
        let stale = |listing: &Listing| step.now.since(listing.used) >= grain;
        let entries = step.catalog.entries();
        self.used.extend(uids.into_iter().filter(|&uid| entries.listing(uid).is_some_and(stale)));
    }

    pub fn unheld(&mut self, slot: Slot) {
        self.unheld.insert(slot);
    }

    /// A node holds the blob, or it has left the catalog.
    pub fn settled(&mut self, slot: Slot) {
        self.unheld.remove(slot);
        self.doomed.remove(slot);
    }

    /// A node that is not linked has these blobs.
    pub fn away_with(&mut self, node: NodeId, slots: &Slots) {
        if let Some(held) = self.away.entry(node).or_insert(Some(Slots::new())) {
            *held |= slots;
        }
    }

    pub fn replayed(&mut self, node: NodeId) {
        self.away.remove(&node);
    }

    pub fn tick(&mut self, roster: &Roster, step: &mut Step) {
        // Uses go first, so that an entry which has just been used does not expire.
        for batch in Vec::from_iter(std::mem::take(&mut self.used)).chunks(BATCH) {
            step.propose(None, Command::Touch(batch.to_vec()));
        }
        if step.now.since(self.swept) >= SWEEP_EVERY {
            self.swept = step.now;
            self.expire(step);
            self.abandon(roster, step);
        }
    }

    fn grain(&self) -> Duration {
        self.time_to_live.map_or(COARSEST, |span| COARSEST.min(span / 10))
    }

    fn expire(&self, step: &mut Step) {
        let Some(span) = self.time_to_live else { return };
        // The true last use may be later than the recorded one, and may not be reported yet.
        let span = span.saturating_add(self.grain() + PING_EVERY);
        let unused = step.catalog.entries().by_use();
        let expired: Vec<(Time, Uid)> =
            unused.take_while(|&(used, _)| step.now.since(used) > span).take(BATCH).collect();
        if !expired.is_empty() {
            step.propose(None, Command::Expire(expired));
        }
    }

    fn abandon(&mut self, roster: &Roster, step: &mut Step) {
        self.away.retain(|&node, _| roster.may_return(node, step.now));
        let lost = self
            .away
            .values()
            .try_fold(self.unheld.clone(), |lost, held| held.as_ref().map(|held| lost - held));
        let lost = lost.unwrap_or_default();
        let due = &lost & &self.doomed;
        self.doomed = lost;
        if due.is_empty() {
            return;
        }
        let catalog = step.catalog;
        let is_lost = |listing: &&Listing| {
            listing.entry.blobs().any(|blob| {
                catalog.blobs().slot(blob.digest).is_some_and(|slot| due.contains(slot))
                    && !catalog.backlog().is_saved(blob.digest)
            })
        };
        let lost = catalog.entries().iter().filter(|listing| !listing.pinned).filter(is_lost);
        let uids = BTreeSet::from_iter(lost.map(|listing| listing.entry.uid));
        // What is left of them is pinned or in the bucket, and comes up again if that changes.
        self.unheld -= due;
        for batch in Vec::from_iter(uids).chunks(BATCH) {
            step.propose(None, Command::Abandon(batch.to_vec()));
        }
    }
}
