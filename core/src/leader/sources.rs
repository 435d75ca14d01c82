//! Where each node fetches a blob from.
//!
//! Nodes that are still downloading count as sources, since they forward chunks as they arrive.
//! A node never reads from one that it feeds, so there are no cycles. The bucket is the last
//! resort, and one node reads it for all.

use std::collections::HashMap;

use super::Step;
use super::choice::{Choice, Scene};
use super::spread::{Origin, Spread};
use crate::chunks::chunk_count;
use crate::tally::Tally;
use crate::uplink::{Answer, Pace};
use crate::{Member, NodeId, Slot, Ticket};

#[derive(Default)]
pub(super) struct Sources {
    spreads: HashMap<Slot, Spread>,
    /// Of all blobs, since they share a node's link.
    readers: Tally<NodeId>,
}

/// A node's wish for a blob.
pub(super) struct Need {
    pub slot: Slot,
    pub ticket: Ticket,
    pub avoid: Vec<NodeId>,
    /// Whether the blob can be had from the bucket.
    pub in_bucket: bool,
}

impl Sources {
    pub fn assign(&mut self, need: Need, scene: Scene, step: &mut Step) {
        let Need { slot, ticket, avoid, in_bucket } = need;
        self.open(slot, step);
        match self.choose(slot, ticket.node, &avoid, scene) {
            Some((source, depth)) => {
                self.direct(slot, ticket, Origin::Node(source.id), depth, avoid);
                step.answer(ticket, Answer::Source(source.clone()));
            }
            None if in_bucket => {
                self.direct(slot, ticket, Origin::Bucket, 1, avoid);
                step.answer(ticket, Answer::Bucket);
            }
            None => {
                self.finish(slot, ticket.node);
                step.answer(ticket, Answer::Missing);
            }
        }
    }

    /// Takes note of a download that an earlier leader arranged.
    pub fn resume(&mut self, slot: Slot, ticket: Ticket, source: NodeId, step: &Step) {
        self.open(slot, step);
        self.direct(slot, ticket, Origin::Node(source), 1, Vec::new());
    }

    pub fn progressed(
        &mut self,
        slot: Slot,
        ticket: Ticket,
        pace: Pace,
        scene: Scene,
        step: &mut Step,
    ) {
        let Some(spread) = self.spreads.get_mut(&slot) else { return };
        if pace.chunks >= spread.chunks {
            self.direct(slot, ticket, Origin::Done, 0, Vec::new());
        } else if let Some(source) = spread.note(ticket.node, pace).filter(|_| scene.all_known) {
            self.bypass(slot, [source, ticket.node], scene, step);
        }
    }

    pub fn finish(&mut self, slot: Slot, node: NodeId) {
        let Some(spread) = self.spreads.get_mut(&slot) else { return };
        let finished = spread.downloads.extract_if(.., |it| it.ticket.node == node).next();
        if spread.downloads.is_empty() {
            self.spreads.remove(&slot);
        }
        self.stop_reading(finished.map(|download| download.origin));
    }

    /// Whether `reader` gets the blob from `node`, at any remove.
    pub fn feeds(&self, slot: Slot, node: NodeId, reader: NodeId) -> bool {
        self.spreads.get(&slot).is_some_and(|spread| spread.fed_by(node).contains(&reader))
    }

    /// Whether a node has all of the blob, though it is not a holder yet.
    pub fn has_arrived(&self, slot: Slot) -> bool {
        self.spreads.get(&slot).is_some_and(|spread| spread.from(Origin::Done).next().is_some())
    }

    /// Joins the chain up around a link that crawls. Its two ends go last, where they delay nobody.
    fn bypass(&mut self, slot: Slot, ends: [NodeId; 2], scene: Scene, step: &mut Step) {
        let Some(spread) = self.spreads.get_mut(&slot) else { return };
        ends.into_iter().for_each(|end| spread.suspects.add(end));
        let is_reading =
            |&end: &NodeId| spread.of(end).is_some_and(|it| it.origin.node().is_some());
        let reading: Vec<NodeId> = ends.into_iter().filter(is_reading).collect();
        let stranded = reading.iter().flat_map(|&end| spread.from(Origin::Node(end)));
        let moved: Vec<_> = (stranded.filter(|node| !ends.contains(node)))
            .chain(reading.iter().copied())
            .filter_map(|node| spread.of(node))
            .map(|download| (download.ticket, download.origin, download.avoid.clone()))
            .collect();
        for (ticket, origin, avoid) in moved {
            let best = self.choose(slot, ticket.node, &avoid, scene);
            if let Some((source, depth)) = best.filter(|(it, _)| origin != Origin::Node(it.id)) {
                self.direct(slot, ticket, Origin::Node(source.id), depth, avoid);
                step.answer(ticket, Answer::Source(source.clone()));
            }
        }
    }

    fn choose<'a>(
        &self,
        slot: Slot,
        node: NodeId,
        avoid: &[NodeId],
        scene: Scene<'a>,
    ) -> Option<(&'a Member, u64)> {
        let spread = self.spreads.get(&slot)?;
        Choice { slot, spread, node, avoid, readers: &self.readers, scene }.best()
    }

    fn open(&mut self, slot: Slot, step: &Step) {
        let size = step.catalog.blobs().blob(slot).map_or(0, |blob| blob.size);
        self.spreads.entry(slot).or_insert_with(|| Spread::new(chunk_count(size) as u64));
    }

    fn direct(&mut self, slot: Slot, ticket: Ticket, to: Origin, depth: u64, avoid: Vec<NodeId>) {
        let Some(spread) = self.spreads.get_mut(&slot) else { return };
        let left = spread.direct(ticket, to, depth, avoid);
        to.node().into_iter().for_each(|source| self.readers.add(source));
        self.stop_reading(left);
    }

    fn stop_reading(&mut self, origin: Option<Origin>) {
        origin.and_then(Origin::node).into_iter().for_each(|source| self.readers.subtract(source));
    }
}
