//! Second copies: which blobs need one, where it goes, and who waits for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Step;
use super::holdings::Holdings;
use super::roster::{Roster, Seat};
use crate::tally::Tally;
use crate::uplink::{Answer, Down};
use crate::{Blob, NodeId, Slot, Slots, Ticket, Time};

/// Copies that one node is asked to make at a time.
const PER_NODE: usize = 8;
/// Blobs that are looked at after an event, and at a tick.
const PER_EVENT: usize = 64;
const PER_TICK: usize = 4096;
/// Nodes that may fail to copy one blob before it is left alone for a while.
const ATTEMPTS: usize = 3;
const RECONSIDER_EVERY: Duration = Duration::from_secs(2);

/// The most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// Just put. Its copy may evict, like any other use of the cache.
    Fresh,
    /// Held only by nodes that are stopping.
    Rescue,
    Repair,
}

#[derive(Default)]
pub(super) struct Copies {
    wanted: BTreeMap<Slot, Want>,
    /// The wanted blobs that no node is copying.
    queue: BTreeSet<(Urgency, Slot)>,
    /// Wanted blobs that join the queue at the next tick.
    postponed: Slots,
    load: Tally<NodeId>,
    /// Blobs that want a copy and have nowhere to put one.
    stuck: Slots,
    /// Whether a node has joined or gained room since the stuck ones were looked at.
    hopeful: bool,
    reconsidered: Time,
    waiters: BTreeMap<Ticket, Waiter>,
}

struct Want {
    urgency: Urgency,
    copier: Option<NodeId>,
    failed: Vec<NodeId>,
}

struct Waiter {
    slots: Vec<Slot>,
    /// How many of them need no more waiting.
    settled: usize,
}

impl Copies {
    pub fn is_pending(&self, slot: Slot) -> bool {
        self.wanted.contains_key(&slot)
    }

    /// Queues a blob unless it is lost, or is held in two failure domains.
    pub fn examine(&mut self, slot: Slot, urgency: Urgency, roster: &Roster, holdings: &Holdings) {
        let mut keepers = keepers(slot, roster, holdings).map(|seat| &seat.member.failure_domain);
        let first = keepers.next();
        if holdings.holders(slot).is_empty() || keepers.any(|other| Some(other) != first) {
            return self.forget(slot);
        }
        let urgency = if first.is_none() { urgency.min(Urgency::Rescue) } else { urgency };
        self.stuck.remove(slot);
        let want =
            self.wanted.entry(slot).or_insert(Want { urgency, copier: None, failed: Vec::new() });
        self.queue.remove(&(want.urgency, slot));
        want.urgency = want.urgency.min(urgency);
        if urgency != Urgency::Repair {
            self.postponed.remove(slot);
        }
        if want.copier.is_none() && !self.postponed.contains(slot) {
            self.queue.insert((want.urgency, slot));
        }
    }

    /// Leaves a copy to the next tick, unless somebody waits for it before then.
    pub fn postpone(&mut self, slot: Slot) {
        if self.wanted.get(&slot).is_some_and(|want| self.queue.remove(&(want.urgency, slot))) {
            self.postponed.insert(slot);
        }
    }

    pub fn forget(&mut self, slot: Slot) {
        self.recall(slot);
        self.stuck.remove(slot);
        self.postponed.remove(slot);
        if let Some(want) = self.wanted.remove(&slot) {
            self.queue.remove(&(want.urgency, slot));
        }
    }

    pub fn arrived(&mut self, node: NodeId, slot: Slot) {
        if self.wanted.get(&slot).is_some_and(|want| want.copier == Some(node)) {
            self.forget(slot);
        }
    }

    pub fn failed(&mut self, node: NodeId, slot: Slot) {
        if let Some(want) = self.wanted.get_mut(&slot).filter(|want| want.copier == Some(node)) {
            want.failed.push(node);
            self.recall(slot);
        }
    }

    pub fn node_lost(&mut self, node: NodeId) {
        if self.load.get(node) > 0 {
            let copying = self.wanted.iter().filter(|(_, want)| want.copier == Some(node));
            let slots: Vec<Slot> = copying.map(|(&slot, _)| slot).collect();
            slots.into_iter().for_each(|slot| self.recall(slot));
        }
    }

    pub fn reconsider(&mut self) {
        self.hopeful = true;
    }

    pub fn wait(&mut self, ticket: Ticket, slots: Vec<Slot>) {
        self.waiters.insert(ticket, Waiter { slots, settled: 0 });
    }

    pub fn stop_waiting(&mut self, ticket: Ticket) {
        self.waiters.remove(&ticket);
    }

    pub fn tick(&mut self, roster: &Roster, holdings: &Holdings, step: &mut Step) {
        let postponed = std::mem::take(&mut self.postponed).into_iter();
        self.queue
            .extend(postponed.filter_map(|slot| Some((self.wanted.get(&slot)?.urgency, slot))));
        if self.hopeful && step.now.since(self.reconsidered) >= RECONSIDER_EVERY {
            (self.hopeful, self.reconsidered) = (false, step.now);
            for slot in std::mem::take(&mut self.stuck) {
                self.examine(slot, Urgency::Repair, roster, holdings);
            }
        }
        self.dispatch(PER_TICK, Urgency::Repair, roster, holdings, step);
    }

    /// Starts the copies that can start, and answers the waiters that need wait no longer.
    pub fn advance(
        &mut self,
        in_grace: bool,
        roster: &Roster,
        holdings: &Holdings,
        step: &mut Step,
    ) {
        // Until every node has replayed, a copy that seems lost may only be unreported.
        let least_urgent = if in_grace { Urgency::Fresh } else { Urgency::Repair };
        self.dispatch(PER_EVENT, least_urgent, roster, holdings, step);
        self.waiters.retain(|&ticket, Waiter { slots, settled }| {
            *settled +=
                slots[*settled..].iter().take_while(|slot| !self.wanted.contains_key(slot)).count();
            if *settled < slots.len() {
                return true;
            }
            let copied = slots.iter().all(|&slot| holdings.holders(slot).len() > 1);
            step.answer(ticket, Answer::Durable(copied && roster.staying().nth(1).is_some()));
            false
        });
    }

    fn dispatch(
        &mut self,
        most: usize,
        least_urgent: Urgency,
        roster: &Roster,
        holdings: &Holdings,
        step: &mut Step,
    ) {
        for _ in 0..most {
            let Some(&(urgency, slot)) =
                self.queue.first().filter(|(urgency, _)| *urgency <= least_urgent)
            else {
                return;
            };
            let blob =
                step.catalog.blobs().blob(slot).expect("a dropped blob is forgotten here too");
            let Some(copier) = self.choose(slot, blob, roster, holdings) else {
                self.forget(slot);
                self.stuck.insert(slot);
                continue;
            };
            if self.load.get(copier) >= PER_NODE {
                return;
            }
            self.load.add(copier);
            self.queue.pop_first();
            self.wanted.entry(slot).and_modify(|want| want.copier = Some(copier));
            step.send(copier, Down::Copy { blob, repair: urgency != Urgency::Fresh });
        }
    }

    /// Another failure domain first, then a stable node, then the least busy and the emptiest.
    fn choose(
        &self,
        slot: Slot,
        blob: Blob,
        roster: &Roster,
        holdings: &Holdings,
    ) -> Option<NodeId> {
        let want = self.wanted.get(&slot).filter(|want| want.failed.len() < ATTEMPTS)?;
        let domains: Vec<&str> =
            keepers(slot, roster, holdings).map(|seat| &*seat.member.failure_domain).collect();
        let same_domain = |seat: &Seat| domains.first() == Some(&&*seat.member.failure_domain);
        let space = |seat: &Seat| {
            if want.urgency == Urgency::Fresh { seat.member.capacity } else { seat.room }
        };
        roster
            .staying()
            .filter(|seat| space(seat) >= blob.size && (domains.len() < 2 || !same_domain(seat)))
            .filter(|seat| {
                !holdings.of(seat.member.id).contains(slot)
                    && !want.failed.contains(&seat.member.id)
            })
            .min_by_key(|seat| {
                let load = self.load.get(seat.member.id);
                (same_domain(seat), !seat.member.stable, load, Reverse(seat.room))
            })
            .map(|seat| seat.member.id)
    }

    /// Takes a blob back from its copier and queues it again.
    fn recall(&mut self, slot: Slot) {
        let Some(want) = self.wanted.get_mut(&slot) else { return };
        let Some(copier) = want.copier.take() else { return };
        self.queue.insert((want.urgency, slot));
        self.load.subtract(copier);
    }
}

/// The holders of a blob that are not about to go.
fn keepers<'a>(
    slot: Slot,
    roster: &'a Roster,
    holdings: &'a Holdings,
) -> impl Iterator<Item = &'a Seat> {
    holdings
        .holders(slot)
        .iter()
        .filter_map(|&node| roster.seat(node))
        .filter(|seat| !seat.is_leaving())
}
