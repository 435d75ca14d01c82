//! The source that is best for one download.
//!
//! A source's cost is the delay that it adds, in the time of one chunk. A hop costs one.

use std::collections::HashSet;

use super::holdings::Holdings;
use super::roster::Roster;
use super::spread::{Origin, Spread};
use crate::tally::Tally;
use crate::{BlobId, Member, NodeId};

/// The added cost of a source in another failure domain.
const OTHER_DOMAIN: u64 = 4;
/// How deep a chain grows before it forks, where there are too many hosts for chains alone.
const FORK_AFTER: u64 = 16;

/// Who is up, and who holds what.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub roster: &'a Roster,
    pub holdings: &'a Holdings,
    /// Whether every download is known, so that a cycle would be seen.
    pub all_known: bool,
}

pub(super) struct Choice<'a, 'view> {
    pub blob_id: BlobId,
    pub spread: &'a Spread,
    pub node: NodeId,
    pub avoid: &'a [NodeId],
    pub readers: &'a Tally<NodeId>,
    pub view: View<'view>,
}

struct Candidate {
    node: NodeId,
    /// Hops from a whole copy.
    depth: u64,
    /// The chunks that the node has so far.
    chunks: u64,
}

impl<'view> Choice<'_, 'view> {
    /// The source, and the depth that the download has behind it.
    pub fn best(&self) -> Option<(&'view Member, u64)> {
        let Choice { spread, view: View { roster, .. }, .. } = *self;
        let whole = self.whole_copies();
        let (fork, idle) = (self.cost_of_a_fork(whole.len()), self.idle_readers());
        let has = spread.of(self.node).map_or(0, |download| download.chunks);
        let domain = roster.get(self.node).map(|known| &known.member.failure_domain);
        let cost = |(member, it): &(&Member, Candidate)| {
            let sharing = match (self.readers.get(it.node) - idle.get(it.node)) as u64 {
                0 => 0,
                readers => fork + (readers - 1) * spread.chunks,
            };
            let far = u64::from(Some(&member.failure_domain) != domain) * OTHER_DOMAIN;
            let doubt = spread.suspects.get(it.node) as u64 * 2 * spread.chunks;
            it.depth + has.saturating_sub(it.chunks) + sharing + far + doubt
        };
        let forwarders = self.forwarders(!whole.is_empty());
        (whole.into_iter().chain(forwarders))
            .filter(|it| !self.avoid.contains(&it.node))
            .filter_map(|it| Some((&roster.get(it.node)?.member, it)))
            .min_by_key(cost)
            .map(|(member, it)| (member, it.depth + 1))
    }

    fn whole_copies(&self) -> Vec<Candidate> {
        let holders = self.view.holdings.holders(self.blob_id).iter().copied();
        let others = holders.chain(self.spread.from(Origin::Done)).filter(|&it| it != self.node);
        others.map(|node| Candidate { node, depth: 0, chunks: self.spread.chunks }).collect()
    }

    fn forwarders(&self, is_held: bool) -> Vec<Candidate> {
        let Choice { spread, node, .. } = *self;
        // A chain must begin at a whole copy, and a holder's single chunk leaves nothing to overlap.
        let is_worthwhile = match is_held {
            true => spread.chunks > 1,
            false => spread.from(Origin::Bucket).any(|other| other != node),
        };
        if !is_worthwhile || !self.view.all_known {
            return Vec::new();
        }
        let fed = spread.fed_by(node);
        (spread.downloads.iter().filter(|it| it.origin != Origin::Done))
            .map(|it| Candidate { node: it.ask_id.node, depth: it.depth, chunks: it.chunks })
            .filter(|it| it.node != node && !fed.contains(&it.node))
            .collect()
    }

    /// A second reader halves a link for all of the blob. Chains do better than that while they
    /// have fewer hosts than the blob has chunks.
    fn cost_of_a_fork(&self, chains: usize) -> u64 {
        let (hosts, chunks) = (self.view.roster.staying().count() as u64, self.spread.chunks);
        if hosts <= chunks * chains.max(1) as u64 { chunks } else { FORK_AFTER.min(chunks) }
    }

    /// For each source, its readers that crawl or have failed, and so take little of its link.
    fn idle_readers(&self) -> Tally<NodeId> {
        let idlers: HashSet<_> =
            self.spread.suspects.keys().chain(self.avoid.iter().copied()).collect();
        let mut idle = Tally::default();
        let sources = idlers.into_iter().filter_map(|it| self.spread.of(it)?.origin.node());
        sources.for_each(|source| idle.add(source));
        idle
    }
}
