//! Which node that is up holds which blob.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use super::Step;
use crate::uplink::Down;
use crate::{NodeId, Slot, Slots};

#[derive(Default)]
pub(super) struct Holdings {
    holders: HashMap<Slot, Vec<NodeId>>,
    shelves: BTreeMap<NodeId, Shelf>,
    /// Nodes whose last copies have changed since they were told.
    untold: BTreeSet<NodeId>,
}

#[derive(Default)]
struct Shelf {
    held: Slots,
    last_copies: Slots,
}

impl Holdings {
    pub fn holders(&self, slot: Slot) -> &[NodeId] {
        self.holders.get(&slot).map_or(&[], Vec::as_slice)
    }

    pub fn of(&self, node: NodeId) -> &Slots {
        static NONE: LazyLock<Slots> = LazyLock::new(Slots::new);
        self.shelves.get(&node).map_or(&NONE, |shelf| &shelf.held)
    }

    pub fn gain(&mut self, node: NodeId, slot: Slot) {
        if self.shelves.entry(node).or_default().held.insert(slot) {
            self.change_holders(slot, |holders| holders.push(node));
        }
    }

    pub fn lose(&mut self, node: NodeId, slot: Slot) {
        if self.shelves.get_mut(&node).is_some_and(|shelf| shelf.held.remove(slot)) {
            self.change_holders(slot, |holders| holders.retain(|&holder| holder != node));
            if self.of(node).is_empty() {
                self.shelves.remove(&node);
            }
        }
    }

    /// The blob has left the catalog.
    pub fn forget(&mut self, slot: Slot) {
        self.holders(slot).to_vec().into_iter().for_each(|node| self.lose(node, slot));
    }

    /// Tells nodes which of their blobs to spare when they evict.
    pub fn announce_last_copies(&mut self, step: &mut Step) {
        for node in std::mem::take(&mut self.untold) {
            if let Some(shelf) = self.shelves.get(&node) {
                step.send(node, Down::LastCopies(shelf.last_copies.clone()));
            }
        }
    }

    fn change_holders(&mut self, slot: Slot, change: impl FnOnce(&mut Vec<NodeId>)) {
        let holders = self.holders.entry(slot).or_default();
        if let [only] = holders[..] {
            self.shelves.entry(only).or_default().last_copies.remove(slot);
            self.untold.insert(only);
        }
        change(holders);
        match holders[..] {
            [] => drop(self.holders.remove(&slot)),
            [only] => {
                self.shelves.entry(only).or_default().last_copies.insert(slot);
                self.untold.insert(only);
            }
            _ => {}
        }
    }
}
