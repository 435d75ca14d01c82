//! The downloads of one blob: who reads from whom, how far each has come, and who holds others up.

use std::collections::{HashMap, HashSet};

use crate::tally::Tally;
use crate::uplink::Pace;
use crate::{NodeId, Ticket};

/// A download crawls at less than this share of the best speed at which its blob has travelled.
const CRAWL_SHARE: u64 = 4;
/// With nothing to compare it with, a speed under this many bytes a second is doubted, once.
const DOUBTFUL_SPEED: u64 = 1_500_000;
/// Reports in a row. A download takes one or two to pick up speed after its source has.
const STRIKES: u8 = 3;
/// A source that this many readers have crawled behind is slow itself, and yet all there is.
const BLAMES: usize = 2;

pub(super) struct Spread {
    pub chunks: u64,
    /// In the order in which they began.
    pub downloads: Vec<Download>,
    /// Both ends of every link that has crawled. Which of the two was at fault cannot be told.
    pub suspects: Tally<NodeId>,
    best_speed: u64,
}

pub(super) struct Download {
    pub ticket: Ticket,
    pub origin: Origin,
    /// Hops from a whole copy.
    pub depth: u64,
    pub avoid: Vec<NodeId>,
    /// How many it has.
    pub chunks: u64,
    /// Since it took its origin.
    speed: Option<u64>,
    strikes: u8,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Node(NodeId),
    Bucket,
    /// It has every chunk, and will be a holder once its disk has them too.
    Done,
}

impl Origin {
    pub fn node(self) -> Option<NodeId> {
        if let Origin::Node(node) = self { Some(node) } else { None }
    }
}

impl Spread {
    pub fn new(chunks: u64) -> Spread {
        Spread { chunks, downloads: Vec::new(), suspects: Tally::default(), best_speed: 0 }
    }

    pub fn of(&self, node: NodeId) -> Option<&Download> {
        self.downloads.iter().find(|download| download.ticket.node == node)
    }

    /// The nodes whose download has this origin.
    pub fn from(&self, origin: Origin) -> impl Iterator<Item = NodeId> {
        self.downloads.iter().filter(move |it| it.origin == origin).map(|it| it.ticket.node)
    }

    /// The nodes that read from this one, at any remove.
    pub fn fed_by(&self, node: NodeId) -> HashSet<NodeId> {
        let mut fed = HashSet::new();
        if self.from(Origin::Node(node)).next().is_none() {
            return fed;
        }
        let mut readers = HashMap::<_, Vec<_>>::new();
        for download in &self.downloads {
            readers.entry(download.origin.node()).or_default().push(download.ticket.node);
        }
        let mut frontier = vec![node];
        while let Some(source) = frontier.pop() {
            let found = readers.remove(&Some(source)).unwrap_or_default();
            fed.extend(&found);
            frontier.extend(found);
        }
        fed
    }

    /// Begins a download, or gives it a new origin. Returns the origin that it had.
    pub fn direct(
        &mut self,
        ticket: Ticket,
        origin: Origin,
        depth: u64,
        avoid: Vec<NodeId>,
    ) -> Option<Origin> {
        let new = Download { ticket, origin, depth, avoid, chunks: 0, speed: None, strikes: 0 };
        let Some(old) = self.downloads.iter_mut().find(|old| old.ticket.node == ticket.node) else {
            self.downloads.push(new);
            return None;
        };
        Some(std::mem::replace(old, Download { chunks: old.chunks, ..new }).origin)
    }

    /// Takes in a report. Returns the node's source, if the link between the two has turned out
    /// to be the slow one: the source itself is not waiting for its chunks.
    pub fn note(&mut self, node: NodeId, pace: Pace) -> Option<NodeId> {
        self.best_speed = self.best_speed.max(pace.bytes_per_second);
        let source = self.of(node)?.origin.node();
        let is_at_fault = |&source: &NodeId| {
            let is_supplied = self.of(source).is_none_or(|source| {
                source.origin == Origin::Done || source.speed.is_some_and(|it| !self.crawls(it))
            });
            let is_news = self.suspects.get(node) == 0 && self.suspects.get(source) < BLAMES;
            is_news && is_supplied && self.crawls(pace.bytes_per_second)
        };
        let source = source.filter(is_at_fault);
        let download = self.downloads.iter_mut().find(|it| it.ticket.node == node)?;
        download.chunks = pace.chunks;
        download.speed = Some(pace.bytes_per_second);
        download.strikes = source.map_or(0, |_| download.strikes.saturating_add(1));
        source.filter(|_| download.strikes >= STRIKES)
    }

    fn crawls(&self, speed: u64) -> bool {
        let is_first_doubt = self.suspects.keys().next().is_none();
        speed < self.best_speed / CRAWL_SHARE || is_first_doubt && speed < DOUBTFUL_SPEED
    }
}
