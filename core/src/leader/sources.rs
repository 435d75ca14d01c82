//! Where each node fetches a blob from.
//!
//! Nodes that are still downloading count as sources, since they forward chunks as they arrive.
//! A node reads only from holders and from nodes that began before it, so there are no cycles.
//! The bucket is the last resort, and one node reads it for all.

use std::collections::{HashMap, HashSet};

use super::Step;
use super::holdings::Holdings;
use super::roster::Roster;
use crate::chunks::CHUNK_BYTES;
use crate::tally::Tally;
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
    readers: Tally<NodeId>,
}

struct Download {
    node: NodeId,
    /// `None` is the bucket.
    source: Option<NodeId>,
    /// Hops from a complete copy.
    depth: usize,
}

/// A node's wish for a blob.
pub(super) struct Need<'a> {
    pub slot: Slot,
    pub ticket: Ticket,
    pub avoid: &'a [NodeId],
    /// Whether the blob can be had from the bucket.
    pub in_bucket: bool,
    /// Whether every download is known, so that a cycle would be seen.
    pub all_known: bool,
}

impl Sources {
    pub fn assign(&mut self, need: Need, roster: &Roster, holdings: &Holdings, step: &mut Step) {
        let Need { slot, ticket, avoid, in_bucket, all_known } = need;
        let (node, holders) = (ticket.node, holdings.holders(slot));
        let downloads = self.downloads.get(&slot).map_or(&[][..], Vec::as_slice);
        // A chain must begin at a whole copy, and a holder's single chunk leaves nothing to overlap.
        let forwarding = all_known
            && match holders.iter().any(|&holder| holder != node) {
                true => step
                    .catalog
                    .blobs()
                    .blob(slot)
                    .is_some_and(|blob| blob.size > CHUNK_BYTES as u64),
                false => downloads.iter().any(|other| other.source.is_none() && other.node != node),
            };
        let behind = self.fed_by(slot, node);
        let ahead = downloads
            .iter()
            .take_while(|download| forwarding && download.node != node)
            .filter(|download| !behind.contains(&download.node));
        let domain = roster.seat(node).map(|seat| &seat.member.failure_domain);
        let best = (holders.iter().map(|&holder| (holder, 0)))
            .chain(ahead.map(|download| (download.node, download.depth)))
            .filter(|(source, _)| *source != node && !avoid.contains(source))
            .filter_map(|(source, depth)| Some((&roster.seat(source)?.member, depth)))
            .min_by_key(|(source, depth)| {
                let readers = self.readers.get(source.id);
                let far = usize::from(Some(&source.failure_domain) != domain);
                readers * PER_READER + depth * PER_HOP + far * OTHER_DOMAIN
            });
        match best {
            Some((source, depth)) => {
                self.record(slot, Download { node, source: Some(source.id), depth: depth + 1 });
                step.answer(ticket, Answer::Source(source.clone()));
            }
            None if in_bucket => {
                self.record(slot, Download { node, source: None, depth: 1 });
                step.answer(ticket, Answer::Bucket);
            }
            None => {
                self.finish(slot, node);
                step.answer(ticket, Answer::Missing);
            }
        }
    }

    /// Takes note of a download that an earlier leader arranged.
    pub fn resume(&mut self, slot: Slot, node: NodeId, source: NodeId) {
        self.record(slot, Download { node, source: Some(source), depth: 1 });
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
            let readers = downloads.iter().filter(|download| download.source == Some(source));
            frontier
                .extend(readers.map(|download| download.node).filter(|&reader| fed.insert(reader)));
        }
        fed
    }

    /// A node that changes its source keeps its place in the order.
    fn record(&mut self, slot: Slot, download: Download) {
        download.source.into_iter().for_each(|source| self.readers.add(source));
        let downloads = self.downloads.entry(slot).or_default();
        match downloads.iter_mut().find(|earlier| earlier.node == download.node) {
            Some(earlier) => {
                let left = std::mem::replace(earlier, download).source;
                self.stop_reading(left);
            }
            None => downloads.push(download),
        }
    }

    fn stop_reading(&mut self, source: Option<NodeId>) {
        source.into_iter().for_each(|source| self.readers.subtract(source));
    }
}
