//! Where each node fetches a blob from.
//!
//! Nodes that are still downloading count as sources, since they forward chunks as they arrive.
//! A node never reads from one that it feeds, so there are no cycles. The bucket is the last
//! resort, and one node reads it for all.

use std::collections::HashMap;

use super::Step;
use super::holdings::Holdings;
use super::roster::Roster;
use super::spread::{Origin, Spread};
use crate::chunks::chunk_count;
use crate::tally::Tally;
use crate::uplink::{Answer, Pace};
use crate::{Member, NodeId, Slot, Ticket};

// A source's cost is the delay that it adds, in the time of one chunk. A hop costs one.
const OTHER_DOMAIN: u64 = 4;
/// How deep a chain grows before it forks, where there are too many hosts for chains alone.
const FORK_AFTER: u64 = 16;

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

/// Who is up, and who holds what.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub roster: &'a Roster,
    pub holdings: &'a Holdings,
    /// Whether every download is known, so that a cycle would be seen.
    pub all_known: bool,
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

    /// The source that costs this node least, and the depth that the node has behind it.
    fn choose<'a>(
        &self,
        slot: Slot,
        node: NodeId,
        avoid: &[NodeId],
        Scene { roster, holdings, all_known }: Scene<'a>,
    ) -> Option<(&'a Member, u64)> {
        let spread = self.spreads.get(&slot)?;
        let Spread { chunks, suspects, .. } = spread;
        let whole = holdings.holders(slot).iter().copied().chain(spread.from(Origin::Done));
        let whole: Vec<NodeId> = whole.filter(|&holder| holder != node).collect();
        // A chain must begin at a whole copy, and a holder's single chunk leaves nothing to overlap.
        let forwarding = all_known
            && match whole.is_empty() {
                false => *chunks > 1,
                true => spread.from(Origin::Bucket).any(|other| other != node),
            };
        let fed = spread.fed_by(node);
        let partial = spread.downloads.iter().filter(|download| {
            forwarding && download.origin != Origin::Done && !fed.contains(&download.ticket.node)
        });

        // A node that crawls or has failed takes next to nothing of its source's link.
        let idlers =
            suspects.keys().chain(avoid.iter().copied().filter(|&it| suspects.get(it) == 0));
        let mut idle = Tally::default();
        idlers.filter_map(|it| spread.of(it)?.origin.node()).for_each(|source| idle.add(source));
        // A second reader halves a link for all of the blob. Chains do better than that while
        // they have fewer hosts than the blob has chunks.
        let chains_suffice = roster.staying().count() as u64 <= chunks * whole.len().max(1) as u64;
        let fork = if chains_suffice { *chunks } else { FORK_AFTER.min(*chunks) };
        let has = spread.of(node).map_or(0, |download| download.chunks);
        let domain = roster.seat(node).map(|seat| &seat.member.failure_domain);
        let cost = |source: &Member, depth: u64, its_chunks: u64| {
            let sharing = match (self.readers.get(source.id) - idle.get(source.id)) as u64 {
                0 => 0,
                readers => fork + (readers - 1) * chunks,
            };
            let far = u64::from(Some(&source.failure_domain) != domain) * OTHER_DOMAIN;
            let doubt = suspects.get(source.id) as u64 * 2 * chunks;
            depth + has.saturating_sub(its_chunks) + sharing + far + doubt
        };
        (whole.iter().map(|&holder| (holder, 0, *chunks)))
            .chain(partial.map(|download| (download.ticket.node, download.depth, download.chunks)))
            .filter(|(source, ..)| *source != node && !avoid.contains(source))
            .filter_map(|(source, depth, has)| Some((&roster.seat(source)?.member, depth, has)))
            .min_by_key(|&(source, depth, has)| cost(source, depth, has))
            .map(|(source, depth, _)| (source, depth + 1))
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
