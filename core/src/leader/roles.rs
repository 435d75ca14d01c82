//! Works out the role of every copy, and tells each node those of its own.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::holdings::Holdings;
use super::roster::Roster;
use super::step::Step;
use crate::eviction::{Role, Roles};
use crate::uplink::Down;
use crate::{Blob, BlobId, BlobIds, NodeId, Time};

/// After this long, a put's two copies have to earn their place like any others.
const PROMISED_FOR: Duration = Duration::from_secs(600);
/// The promised blobs fill at most this part of the cluster, so their two copies fill half of it.
const PROMISED_PART: u64 = 4;
const MOST_PROMISES: usize = 65_536;

#[derive(Default)]
pub(super) struct RoleTable {
    roles: BTreeMap<NodeId, Roles>,
    /// Blobs whose roles may have changed.
    stale: BlobIds,
    /// Nodes whose roles have changed since they were told.
    untold: BTreeSet<NodeId>,
    promised: BlobIds,
    /// The same, the oldest first, with their sizes and when they end.
    promises: VecDeque<(BlobId, u64, Time)>,
    promised_bytes: u64,
}

impl RoleTable {
    /// The blob has gained or lost a holder, or one is about to go.
    pub fn changed(&mut self, blob_id: BlobId) {
        self.stale.insert(blob_id);
    }

    pub fn lost(&mut self, node: NodeId, blob_id: BlobId) {
        self.roles.entry(node).and_modify(|roles| _ = roles.set(blob_id, Role::Last));
        self.changed(blob_id);
    }

    pub fn node_lost(&mut self, node: NodeId) {
        self.roles.remove(&node);
        self.untold.remove(&node);
    }

    /// A put waits for this blob's second copy.
    pub fn promise(&mut self, blob_id: BlobId, blob: Blob, now: Time) {
        if self.promised.insert(blob_id) {
            self.promises.push_back((blob_id, blob.size, now + PROMISED_FOR));
            self.promised_bytes += blob.size;
            self.changed(blob_id);
        }
    }

    pub fn is_promised(&self, blob_id: BlobId) -> bool {
        self.promised.contains(blob_id)
    }

    /// The role, unless a promise raises it.
    pub fn with_promise(&self, blob_id: BlobId, role: Role) -> Role {
        if role != Role::Spare && self.promised.contains(blob_id) { Role::Promised } else { role }
    }

    /// Tells the node its roles, and returns whether they are news to it.
    pub fn tell(
        &mut self,
        node: NodeId,
        roster: &Roster,
        holdings: &Holdings,
        step: &mut Step,
    ) -> bool {
        self.reassign(roster, holdings, step.now);
        let is_news = self.untold.remove(&node);
        if is_news {
            self.send(node, roster, step);
        }
        is_news
    }

    pub fn tell_all(&mut self, roster: &Roster, holdings: &Holdings, step: &mut Step) {
        self.reassign(roster, holdings, step.now);
        std::mem::take(&mut self.untold).into_iter().for_each(|node| self.send(node, roster, step));
    }

    fn send(&self, node: NodeId, roster: &Roster, step: &mut Step) {
        if roster.get(node).is_some_and(|state| state.member.protocol >= 3) {
            step.send(node, Down::Roles(self.roles.get(&node).cloned().unwrap_or_default()));
        }
    }

    fn reassign(&mut self, roster: &Roster, holdings: &Holdings, now: Time) {
        self.end_promises(roster, now);
        for blob_id in std::mem::take(&mut self.stale) {
            let cover = holdings.cover(blob_id, roster);
            for holder in holdings.holders(blob_id).iter().filter_map(|&node| roster.get(node)) {
                let node = holder.member.id;
                let role = match holdings.if_lasting(node, blob_id, roster) {
                    Some(member) => self.with_promise(blob_id, cover.role_on(member, true)),
                    None => cover.role_on(&holder.member, false),
                };
                if self.roles.entry(node).or_default().set(blob_id, role) {
                    self.untold.insert(node);
                }
            }
        }
    }

    fn end_promises(&mut self, roster: &Roster, now: Time) {
        if self.promises.is_empty() {
            return;
        }
        let capacities = || roster.staying().map(|state| state.member.capacity);
        let all = capacities().fold(0, u64::saturating_add);
        // One of the two copies has to be on another node than the largest.
        let most = (all / PROMISED_PART).min((all - capacities().max().unwrap_or_default()) / 2);
        while let Some(&(blob_id, size, until)) = self.promises.front()
            && (until <= now || self.promised_bytes > most || self.promises.len() > MOST_PROMISES)
        {
            self.promises.pop_front();
            self.promised.remove(blob_id);
            self.promised_bytes -= size;
            self.changed(blob_id);
        }
    }
}
