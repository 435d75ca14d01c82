//! The downloads of one blob: who reads from whom, how far each has come, and who holds others up.

use std::collections::{HashMap, HashSet};

use crate::tally::Tally;
use crate::uplink::Pace;
use crate::{AskId, NodeId};

/// A download crawls if it is over this many times slower than the best speed seen for its blob.
const CRAWL_SHARE: u64 = 4;
/// Until a blob has its first suspect, a speed under this many bytes a second counts as crawling
/// too, since there may be no faster download to compare it with.
const DOUBTFUL_SPEED: u64 = 1_500_000;
/// The slow reports in a row after which a link is bypassed. A download takes one or two to pick up
/// speed after its source has.
const SLOW_REPORTS: u8 = 3;
/// Once this many readers have crawled behind a source, no more are moved off it: the source itself
/// is slow, and there is evidently no better one.
const SLOW_READERS: usize = 2;

pub(super) struct Spread {
    pub chunks: u64,
    /// In the order in which they began.
    pub downloads: Vec<Download>,
    /// Both ends of every link that has crawled. Which of the two was at fault cannot be told.
    pub suspects: Tally<NodeId>,
    best_speed: u64,
}

pub(super) struct Download {
    pub ask_id: AskId,
    pub origin: Origin,
    /// Hops from a whole copy.
    pub depth: u64,
    pub avoid: Vec<NodeId>,
    /// The chunks that the node has so far.
    pub chunks: u64,
    /// The speed last reported from the present origin, in bytes a second.
    speed: Option<u64>,
    slow_reports: u8,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Node(NodeId),
    Bucket,
    /// The node has every chunk, and will be a holder once its disk has them too.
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
        self.downloads.iter().find(|download| download.ask_id.node == node)
    }

    /// The nodes whose download has this origin.
    pub fn from(&self, origin: Origin) -> impl Iterator<Item = NodeId> {
        self.downloads.iter().filter(move |it| it.origin == origin).map(|it| it.ask_id.node)
    }

    /// The nodes that read from this one, at any remove.
    pub fn fed_by(&self, node: NodeId) -> HashSet<NodeId> {
        let mut fed = HashSet::new();
        if self.from(Origin::Node(node)).next().is_none() {
            return fed;
        }
        let mut readers = HashMap::<_, Vec<_>>::new();
        for download in &self.downloads {
            readers.entry(download.origin.node()).or_default().push(download.ask_id.node);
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
        ask_id: AskId,
        origin: Origin,
        depth: u64,
        avoid: Vec<NodeId>,
    ) -> Option<Origin> {
        let new =
            Download { ask_id, origin, depth, avoid, chunks: 0, speed: None, slow_reports: 0 };
        let Some(old) = self.downloads.iter_mut().find(|old| old.ask_id.node == ask_id.node) else {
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
            let is_news = self.suspects.get(node) == 0 && self.suspects.get(source) < SLOW_READERS;
            is_news && is_supplied && self.crawls(pace.bytes_per_second)
        };
        let source = source.filter(is_at_fault);
        let download = self.downloads.iter_mut().find(|it| it.ask_id.node == node)?;
        download.chunks = pace.chunks;
        download.speed = Some(pace.bytes_per_second);
        download.slow_reports = source.map_or(0, |_| download.slow_reports.saturating_add(1));
        source.filter(|_| download.slow_reports >= SLOW_REPORTS)
    }

    fn crawls(&self, speed: u64) -> bool {
        let is_first_doubt = self.suspects.keys().next().is_none();
        speed < self.best_speed / CRAWL_SHARE || is_first_doubt && speed < DOUBTFUL_SPEED
    }
}
