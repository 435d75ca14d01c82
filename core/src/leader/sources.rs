//! Where each node fetches a blob from.
//!
//! Nodes that are still downloading count as sources, since they forward chunks as they arrive.
//! A node never reads from one that it feeds, so there are no cycles. The bucket is the last
//! resort, and one node reads it for all.

use std::collections::HashMap;

use super::choice::{Choice, View};
use super::spread::{Origin, Spread};
use super::step::Step;
use crate::chunks::chunk_count;
use crate::tally::Tally;
use crate::uplink::{Answer, Pace};
use crate::{AskId, BlobId, Member, NodeId};

#[derive(Default)]
pub(super) struct Sources {
    spreads: HashMap<BlobId, Spread>,
    /// How many downloads read from each node. All blobs count, since they share the node's link.
    readers: Tally<NodeId>,
}

/// A node's request for a source of a blob.
pub(super) struct Need {
    pub blob_id: BlobId,
    pub ask_id: AskId,
    pub avoid: Vec<NodeId>,
    /// Whether the blob can be had from the bucket.
    pub in_bucket: bool,
}

impl Sources {
    pub fn assign(&mut self, need: Need, view: View, step: &mut Step) {
        let Need { blob_id, ask_id, avoid, in_bucket } = need;
        self.open(blob_id, step);
        match self.choose(blob_id, ask_id.node, &avoid, view) {
            Some((source, depth)) => {
                self.direct(blob_id, ask_id, Origin::Node(source.id), depth, avoid);
                step.answer(ask_id, Answer::Source(source.clone()));
            }
            None if in_bucket => {
                self.direct(blob_id, ask_id, Origin::Bucket, 1, avoid);
                step.answer(ask_id, Answer::Bucket);
            }
            None => {
                self.finish(blob_id, ask_id.node);
                step.answer(ask_id, Answer::Missing);
            }
        }
    }

    /// Takes note of a download that an earlier leader arranged.
    pub fn resume(&mut self, blob_id: BlobId, ask_id: AskId, source: NodeId, step: &Step) {
        self.open(blob_id, step);
        self.direct(blob_id, ask_id, Origin::Node(source), 1, Vec::new());
    }

    pub fn progressed(
        &mut self,
        blob_id: BlobId,
        ask_id: AskId,
        pace: Pace,
        view: View,
        step: &mut Step,
    ) {
        let Some(spread) = self.spreads.get_mut(&blob_id) else { return };
        if pace.chunks >= spread.chunks {
            self.direct(blob_id, ask_id, Origin::Done, 0, Vec::new());
        } else if let Some(source) = spread.note(ask_id.node, pace).filter(|_| view.all_known) {
            self.bypass(blob_id, [source, ask_id.node], view, step);
        }
    }

    pub fn finish(&mut self, blob_id: BlobId, node: NodeId) {
        let Some(spread) = self.spreads.get_mut(&blob_id) else { return };
        let finished = spread.downloads.extract_if(.., |it| it.ask_id.node == node).next();
        if spread.downloads.is_empty() {
            self.spreads.remove(&blob_id);
        }
        self.stop_reading(finished.map(|download| download.origin));
    }

    /// Whether `reader` gets the blob from `node`, at any remove.
    pub fn feeds(&self, blob_id: BlobId, node: NodeId, reader: NodeId) -> bool {
        self.spreads.get(&blob_id).is_some_and(|spread| spread.fed_by(node).contains(&reader))
    }

    /// Whether a node has all of the blob, though it is not a holder yet.
    pub fn has_arrived(&self, blob_id: BlobId) -> bool {
        self.spreads.get(&blob_id).is_some_and(|spread| spread.from(Origin::Done).next().is_some())
    }

    /// Joins the chain up around a link that crawls. Its two ends go last, where they delay nobody.
    fn bypass(&mut self, blob_id: BlobId, ends: [NodeId; 2], view: View, step: &mut Step) {
        let Some(spread) = self.spreads.get_mut(&blob_id) else { return };
        ends.into_iter().for_each(|end| spread.suspects.add(end));
        let is_reading =
            |&end: &NodeId| spread.of(end).is_some_and(|it| it.origin.node().is_some());
        let reading: Vec<NodeId> = ends.into_iter().filter(is_reading).collect();
        let stranded = reading.iter().flat_map(|&end| spread.from(Origin::Node(end)));
        let moved: Vec<_> = (stranded.filter(|node| !ends.contains(node)))
            .chain(reading.iter().copied())
            .filter_map(|node| spread.of(node))
            .map(|download| (download.ask_id, download.origin, download.avoid.clone()))
            .collect();
        for (ask_id, origin, avoid) in moved {
            let best = self.choose(blob_id, ask_id.node, &avoid, view);
            if let Some((source, depth)) = best.filter(|(it, _)| origin != Origin::Node(it.id)) {
                self.direct(blob_id, ask_id, Origin::Node(source.id), depth, avoid);
                step.answer(ask_id, Answer::Source(source.clone()));
            }
        }
    }

    fn choose<'a>(
        &self,
        blob_id: BlobId,
        node: NodeId,
        avoid: &[NodeId],
        view: View<'a>,
    ) -> Option<(&'a Member, u64)> {
        let spread = self.spreads.get(&blob_id)?;
        Choice { blob_id, spread, node, avoid, readers: &self.readers, view }.best()
    }

    fn open(&mut self, blob_id: BlobId, step: &Step) {
        let size = step.catalog.blobs().blob(blob_id).map_or(0, |blob| blob.size);
        self.spreads.entry(blob_id).or_insert_with(|| Spread::new(chunk_count(size) as u64));
    }

    fn direct(
        &mut self,
        blob_id: BlobId,
        ask_id: AskId,
        to: Origin,
        depth: u64,
        avoid: Vec<NodeId>,
    ) {
        let Some(spread) = self.spreads.get_mut(&blob_id) else { return };
        let left = spread.direct(ask_id, to, depth, avoid);
        to.node().into_iter().for_each(|source| self.readers.add(source));
        self.stop_reading(left);
    }

    fn stop_reading(&mut self, origin: Option<Origin>) {
        origin.and_then(Origin::node).into_iter().for_each(|source| self.readers.subtract(source));
    }
}
