//! Where each node fetches a blob from.
//!
//! Nodes that are still downloading count as sources, since they forward chunks as they arrive.
//! A node reads only from holders and from nodes that began before it, so there are no cycles.

use std::collections::{HashMap, HashSet};

use super::Step;
use super::holdings::Holdings;
use super::roster::Roster;
use crate::chunks::CHUNK_BYTES;
use crate::uplink::Answer;
use crate::{NodeId, Slot, Ticket};

// What a source costs. Sharing a link halves its speed, while one more hop only adds a chunk's
// delay, so chains grow long before they fork.
const PER_READER: usize = 16;
const PER_HOP: usize = 1;
const OTHER_DOMAIN: usize = 4;

#[derive(Default)]
pub(super) struct Sources {
    /// For each blob, in the order in which they began.
    downloads: HashMap<Slot, Vec<Download>>,
    readers: HashMap<NodeId, usize>,
}

struct Download {
    node: NodeId,
    source: NodeId,
    /// Hops from a complete copy.
    depth: usize,
}

impl Sources {
    pub fn assign(
        &mut self,
        slot: Slot,
        ticket: Ticket,
        avoid: &[NodeId],
        roster: &Roster,
        holdings: &Holdings,
        step: &mut Step,
    ) {
        let node = ticket.node;
        let holders = holdings.holders(slot);
        // Without a holder no download can finish, and a single chunk leaves nothing to overlap.
        let forwarding = holders.iter().any(|&holder| holder != node)
            && step.catalog.blobs().blob(slot).is_some_and(|blob| blob.size > CHUNK_BYTES as u64);
        let downloads = self.downloads.get(&slot).filter(|_| forwarding).into_iter().flatten();
        let behind = self.fed_by(slot, node);
        let ahead = downloads
            .take_while(|download| download.node != node)
            .filter(|download| !behind.contains(&download.node));
        let domain = roster.seat(node).map(|seat| &seat.member.failure_domain);
        let best = (holders.iter().map(|&holder| (holder, 0)))
            .chain(ahead.map(|download| (download.node, download.depth)))
            .filter(|(source, _)| *source != node && !avoid.contains(source))
            .filter_map(|(source, depth)| Some((&roster.seat(source)?.member, depth)))
            .min_by_key(|(source, depth)| {
                let readers = self.readers.get(&source.id).copied().unwrap_or_default();
                let far = usize::from(Some(&source.failure_domain) != domain);
                readers * PER_READER + depth * PER_HOP + far * OTHER_DOMAIN
            });
        match best {
            Some((source, depth)) => {
                self.record(slot, Download { node, source: source.id, depth: depth + 1 });
                step.answer(ticket, Answer::Source(source.clone()));
            }
            None => {
                self.finish(slot, node);
                step.answer(ticket, Answer::Missing);
            }
        }
    }

    /// Takes note of a download that an earlier leader arranged.
    pub fn resume(&mut self, slot: Slot, node: NodeId, source: NodeId) {
        self.record(slot, Download { node, source, depth: 1 });
    }

    pub fn finish(&mut self, slot: Slot, node: NodeId) {
        let Some(downloads) = self.downloads.get_mut(&slot) else { return };
        let finished = downloads.extract_if(.., |download| download.node == node).next();
        if downloads.is_empty() {
            self.downloads.remove(&slot);
        }
        finished.into_iter().for_each(|download| self.stop_reading(download.source));
    }

    /// The nodes that read from this one, at any remove. Replays come in any order, so after a
    /// change of leader some of them may be listed before it.
    fn fed_by(&self, slot: Slot, node: NodeId) -> HashSet<NodeId> {
        let downloads = self.downloads.get(&slot).map_or(&[][..], Vec::as_slice);
        let (mut fed, mut frontier) = (HashSet::new(), vec![node]);
        while let Some(source) = frontier.pop() {
            let readers = downloads.iter().filter(|download| download.source == source);
            frontier
                .extend(readers.map(|download| download.node).filter(|&reader| fed.insert(reader)));
        }
        fed
    }

    /// A node that changes its source keeps its place in the order.
    fn record(&mut self, slot: Slot, download: Download) {
        *self.readers.entry(download.source).or_default() += 1;
        let downloads = self.downloads.entry(slot).or_default();
        match downloads.iter_mut().find(|earlier| earlier.node == download.node) {
            Some(earlier) => {
                let left = std::mem::replace(earlier, download).source;
                self.stop_reading(left);
            }
            None => downloads.push(download),
        }
    }

    fn stop_reading(&mut self, source: NodeId) {
        match self.readers.get_mut(&source) {
            Some(readers) if *readers > 1 => *readers -= 1,
            _ => drop(self.readers.remove(&source)),
        }
    }
}
