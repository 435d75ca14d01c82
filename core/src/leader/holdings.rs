//! Which node that is up holds which blob.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use super::Step;
use crate::uplink::Down;
use crate::{Member, NodeId, Slot, Slots};

#[derive(Default)]
pub(super) struct Holdings {
    /// The first holder keeps the blob, and the others' copies are spare. If each judged by the
    /// count alone, two holders could evict the last two copies at once.
    holders: HashMap<Slot, Vec<NodeId>>,
    shelves: BTreeMap<NodeId, Shelf>,
    /// Nodes whose spare copies have changed since they were told.
    untold: BTreeSet<NodeId>,
}

#[derive(Default)]
struct Shelf {
    stable: bool,
    held: Slots,
    spare: Slots,
}

impl Holdings {
    pub fn holders(&self, slot: Slot) -> &[NodeId] {
        self.holders.get(&slot).map_or(&[], Vec::as_slice)
    }

    pub fn of(&self, node: NodeId) -> &Slots {
        static NONE: LazyLock<Slots> = LazyLock::new(Slots::new);
        self.shelves.get(&node).map_or(&NONE, |shelf| &shelf.held)
    }

    /// The blobs of which this node's copy is not a spare one.
    pub fn kept_by(&self, node: NodeId) -> Slots {
        self.shelves.get(&node).map(|shelf| &shelf.held - &shelf.spare).unwrap_or_default()
    }

    pub fn gain(&mut self, member: &Member, slot: Slot) {
        let shelf = self.shelves.entry(member.id).or_default();
        shelf.stable = member.stable;
        if !shelf.held.insert(slot) {
            return;
        }
        let holders = self.holders.entry(slot).or_default();
        holders.push(member.id);
        let newest = holders.len() - 1;
        if member.stable && !self.shelves[&holders[0]].stable {
            holders.swap(0, newest);
        }
        if let [_, .., spare] = holders[..] {
            self.change_spares(spare, |slots| slots.insert(slot));
        }
    }

    pub fn lose(&mut self, node: NodeId, slot: Slot) {
        if !self.shelves.get_mut(&node).is_some_and(|shelf| shelf.held.remove(slot)) {
            return;
        }
        self.change_spares(node, |slots| slots.remove(slot));
        if self.of(node).is_empty() {
            self.shelves.remove(&node);
        }
        let holders = self.holders.entry(slot).or_default();
        holders.retain(|&holder| holder != node);
        match holders.first() {
            Some(&keeper) => self.change_spares(keeper, |slots| slots.remove(slot)),
            None => drop(self.holders.remove(&slot)),
        }
    }

    /// The blob has left the catalog.
    pub fn forget(&mut self, slot: Slot) {
        self.holders(slot).to_vec().into_iter().for_each(|node| self.lose(node, slot));
    }

    /// Tells nodes which of their blobs to evict first.
    pub fn announce_spares(&mut self, step: &mut Step) {
        for node in std::mem::take(&mut self.untold) {
            let spare = self.shelves.get(&node).map(|shelf| shelf.spare.clone());
            step.send(node, Down::Spare(spare.unwrap_or_default()));
        }
    }

    fn change_spares(&mut self, node: NodeId, change: impl FnOnce(&mut Slots) -> bool) {
        if self.shelves.get_mut(&node).is_some_and(|shelf| change(&mut shelf.spare)) {
            self.untold.insert(node);
        }
    }
}
