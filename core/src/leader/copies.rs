//! Second copies and hand-overs: which blobs need a copy, in what order, and who waits for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::placement::{Layout, Placement, Urgency};
use super::step::Step;
use crate::eviction::{Role, Worth};
use crate::tally::Tally;
use crate::uplink::{Answer, Down};
use crate::{AskId, BlobId, BlobIds, NodeId, Time};

/// Copies that one node is asked to make at a time.
const PER_NODE: usize = 8;
/// Blobs that are looked at after an event, and at a tick.
const PER_EVENT: usize = 64;
const PER_TICK: usize = 4096;
/// Nodes that may fail to copy one blob before it is left alone for a while.
const ATTEMPTS: usize = 3;
/// A last copy that nobody uses is let go after so many moves.
const MOST_MOVES: usize = 3;
/// The pause grows with the blobs to reconsider, which in a full cluster are most.
const RECONSIDER_EVERY: Duration = Duration::from_secs(2);
const RECONSIDER_PER_BLOB: Duration = Duration::from_micros(200);

/// A blob's place in the queue. A node that stops has little time, so the dearest go first.
type Turn = (Urgency, Reverse<Worth>, BlobId);

#[derive(Default)]
pub(super) struct Copies {
    wanted: BTreeMap<BlobId, Want>,
    /// The wanted blobs that no node is copying.
    queue: BTreeSet<Turn>,
    /// Wanted blobs that join the queue at the next tick.
    postponed: BlobIds,
    load: Tally<NodeId>,
    /// Blobs that want a copy and have nowhere to put one.
    stuck: BlobIds,
    /// Whether a node has joined, or its room has got cheaper, since the stuck ones were looked at.
    may_have_room: bool,
    reconsidered: Time,
    /// Blobs that have lost their second copy to an eviction. Were they repaired into the next gap,
    /// the next put would evict them again, so they wait for a use or for a new node.
    evicted: BlobIds,
    /// How often each blob has been displaced since its last use.
    moves: Tally<BlobId>,
    waiters: BTreeMap<AskId, Waiter>,
}

struct Want {
    turn: Turn,
    /// With the urgency under which it was ordered.
    copier: Option<(NodeId, Urgency)>,
    failed: Vec<NodeId>,
}

struct Waiter {
    blob_ids: Vec<BlobId>,
    /// How many blobs at the front of the list need no more waiting.
    done: usize,
}

impl Copies {
    pub fn is_pending(&self, blob_id: BlobId) -> bool {
        self.wanted.contains_key(&blob_id)
    }

    /// The blob has been used. Returns whether it has been doing without a copy.
    pub fn used(&mut self, blob_id: BlobId) -> bool {
        self.moves.clear(blob_id);
        self.stuck.contains(blob_id) || self.evicted.contains(blob_id)
    }

    /// Counts a move of the blob's last copy, unless it has had too many.
    pub fn may_move(&mut self, blob_id: BlobId) -> bool {
        self.moves.add(blob_id);
        self.moves.get(blob_id) <= MOST_MOVES
    }

    /// Calls off the repair of a copy that was not worth its place, and a rescue that goes in circles.
    pub fn evicted(&mut self, blob_id: BlobId) {
        let is_spent = self.moves.get(blob_id) > MOST_MOVES;
        if is_spent || self.wanted.get(&blob_id).is_some_and(|it| it.turn.0 == Urgency::Repair) {
            self.forget(blob_id);
            self.evicted.insert(blob_id);
        }
    }

    pub fn node_joined(&mut self) {
        self.stuck |= std::mem::take(&mut self.evicted);
        self.reconsider();
    }

    /// The blob has left the catalog.
    pub fn dropped(&mut self, blob_id: BlobId) {
        self.forget(blob_id);
        self.moves.clear(blob_id);
    }

    /// Queues a blob unless it is lost, or is held in two failure domains.
    pub fn review(&mut self, blob_id: BlobId, urgency: Urgency, layout: &Layout, step: &Step) {
        let Layout { roster, holdings, .. } = layout;
        let mut domains = holdings.lasting(blob_id, roster).map(|member| &member.failure_domain);
        let (first, holders) = (domains.next(), holdings.holders(blob_id));
        let is_short = !holders.is_empty() && domains.all(|other| Some(other) == first);
        let Some(blob) = step.catalog.blobs().blob(blob_id).filter(|_| is_short) else {
            return self.forget(blob_id);
        };
        let is_leaving = |&node| roster.get(node).is_some_and(|state| state.is_leaving());
        let needs_rescue = first.is_none() && holders.iter().any(is_leaving);
        let urgency = if needs_rescue { urgency.min(Urgency::Rescue) } else { urgency };
        let worth = match urgency {
            Urgency::Rescue | Urgency::Repair => step.appraiser().appraise(blob, Role::Last).worth,
            _ => Worth::default(),
        };
        let turn = (urgency, Reverse(worth), blob_id);
        self.stuck.remove(blob_id);
        self.evicted.remove(blob_id);
        let new = Want { turn, copier: None, failed: Vec::new() };
        let want = self.wanted.entry(blob_id).or_insert(new);
        self.queue.remove(&want.turn);
        if urgency < want.turn.0 {
            // Those that refused the copy may take it now that it is worth more.
            (want.turn, want.failed) = (turn, Vec::new());
        }
        if urgency != Urgency::Repair {
            self.postponed.remove(blob_id);
        }
        if want.copier.is_none() && !self.postponed.contains(blob_id) {
            self.queue.insert(want.turn);
        }
    }

    /// Leaves a copy to the next tick, unless somebody waits for it before then.
    pub fn postpone(&mut self, blob_id: BlobId) {
        if self.wanted.get(&blob_id).is_some_and(|want| self.queue.remove(&want.turn)) {
            self.postponed.insert(blob_id);
        }
    }

    fn forget(&mut self, blob_id: BlobId) {
        self.call_off(blob_id);
        self.stuck.remove(blob_id);
        self.evicted.remove(blob_id);
        self.postponed.remove(blob_id);
        if let Some(want) = self.wanted.remove(&blob_id) {
            self.queue.remove(&want.turn);
        }
    }

    pub fn arrived(&mut self, node: NodeId, blob_id: BlobId) {
        if self.wanted.get(&blob_id).is_some_and(|want| want.is_up_to(node)) {
            self.forget(blob_id);
        }
    }

    pub fn failed(&mut self, node: NodeId, blob_id: BlobId) {
        if let Some(want) = self.wanted.get_mut(&blob_id).filter(|want| want.is_up_to(node)) {
            want.failed.extend((want.copier == Some((node, want.turn.0))).then_some(node));
            self.call_off(blob_id);
        }
    }

    pub fn node_lost(&mut self, node: NodeId) {
        if self.load.get(node) > 0 {
            let copying = self.wanted.iter().filter(|(_, want)| want.is_up_to(node));
            let blob_ids: Vec<BlobId> = copying.map(|(&blob_id, _)| blob_id).collect();
            blob_ids.into_iter().for_each(|blob_id| self.call_off(blob_id));
        }
    }

    pub fn reconsider(&mut self) {
        self.may_have_room = true;
    }

    pub fn wait(&mut self, ask_id: AskId, blob_ids: Vec<BlobId>) {
        self.waiters.insert(ask_id, Waiter { blob_ids, done: 0 });
    }

    pub fn stop_waiting(&mut self, ask_id: AskId) {
        self.waiters.remove(&ask_id);
    }

    pub fn tick(&mut self, layout: &mut Layout, step: &mut Step) {
        let postponed = std::mem::take(&mut self.postponed).into_iter();
        self.queue.extend(postponed.filter_map(|blob_id| Some(self.wanted.get(&blob_id)?.turn)));
        let pause = RECONSIDER_EVERY.max(RECONSIDER_PER_BLOB * self.stuck.len() as u32);
        if self.may_have_room && step.now.since(self.reconsidered) >= pause {
            (self.may_have_room, self.reconsidered) = (false, step.now);
            for blob_id in std::mem::take(&mut self.stuck) {
                self.review(blob_id, Urgency::Repair, layout, step);
            }
        }
        self.dispatch(PER_TICK, |_| true, layout, step);
    }

    /// Starts the copies that can start, and answers the waiters that need wait no longer.
    pub fn advance(&mut self, in_grace: bool, layout: &mut Layout, step: &mut Step) {
        // Until every node has replayed, a copy that seems lost may only be unreported.
        let is_sure = |urgency| !in_grace || matches!(urgency, Urgency::Awaited | Urgency::Fresh);
        self.dispatch(PER_EVENT, is_sure, layout, step);
        let Layout { roster, holdings, .. } = layout;
        self.waiters.retain(|&ask_id, Waiter { blob_ids, done }| {
            *done += blob_ids[*done..]
                .iter()
                .take_while(|blob_id| !self.wanted.contains_key(blob_id))
                .count();
            if *done < blob_ids.len() {
                return true;
            }
            let copied = blob_ids.iter().all(|&blob_id| holdings.holders(blob_id).len() > 1);
            step.answer(ask_id, Answer::Durable(copied && roster.staying().nth(1).is_some()));
            false
        });
    }

    fn dispatch(
        &mut self,
        most: usize,
        may_start: impl Fn(Urgency) -> bool,
        layout: &mut Layout,
        step: &mut Step,
    ) {
        for _ in 0..most {
            let Some(&(urgency, _, blob_id)) = self.queue.first().filter(|turn| may_start(turn.0))
            else {
                return;
            };
            let blob =
                step.catalog.blobs().blob(blob_id).expect("a dropped blob is forgotten here too");
            let avoid = &self.wanted[&blob_id].failed;
            let placement = Placement { blob_id, blob, urgency, avoid, load: &self.load };
            let Some((copier, role)) =
                placement.best(layout, step).filter(|_| avoid.len() < ATTEMPTS)
            else {
                self.forget(blob_id);
                self.stuck.insert(blob_id);
                continue;
            };
            if self.load.get(copier) >= PER_NODE {
                return;
            }
            self.load.add(copier);
            self.queue.pop_first();
            self.wanted.entry(blob_id).and_modify(|want| want.copier = Some((copier, urgency)));
            if urgency == Urgency::Displaced {
                layout.roles.tell(copier, layout.roster, layout.holdings, step);
            }
            step.send(copier, Down::Copy { blob, repair: urgency == Urgency::Repair, role });
        }
    }

    /// Takes a blob back from its copier and queues it again.
    fn call_off(&mut self, blob_id: BlobId) {
        let Some(want) = self.wanted.get_mut(&blob_id) else { return };
        let Some((copier, _)) = want.copier.take() else { return };
        self.queue.insert(want.turn);
        self.load.subtract(copier);
    }
}

impl Want {
    fn is_up_to(&self, node: NodeId) -> bool {
        self.copier.is_some_and(|(copier, _)| copier == node)
    }
}
