//! Whether a node is fit to take part, by its own judgement and by that of its peers.
//!
//! An unfit node counts as down. It serves what it holds, and fails all else at once.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use crate::{Error, NodeId, limits};

const HUNG_AFTER: Duration = Duration::from_secs(5);
/// A write gets extra time for its bytes at this rate, which a healthy disk exceeds many times
/// over.
const LEAST_BYTES_PER_SECOND: f64 = 10e6;
const SLOW_AFTER: Duration = Duration::from_secs(1);
const SLOW_IN_A_ROW: u32 = 3;
const FAILED_DIALS: u32 = 2;

/// Times the writes to a disk, since one that hangs or crawls reports no error.
#[derive(Default)]
pub struct DiskTimes {
    /// When each write that is under way becomes overdue.
    under_way: BTreeMap<u64, Instant>,
    writes: u64,
    slow_in_a_row: u32,
}

impl DiskTimes {
    /// Returns the number to [`end`](Self::end) the write by.
    pub fn begin(&mut self, bytes: u64, now: Instant) -> u64 {
        let for_bytes = Duration::from_secs_f64(bytes as f64 / LEAST_BYTES_PER_SECOND);
        self.writes += 1;
        self.under_way.insert(self.writes, now + HUNG_AFTER + for_bytes);
        self.writes
    }

    /// Only a sync tells of the disk's speed. Any other write may just reach the page cache.
    pub fn end(&mut self, write: u64, was_sync: bool, now: Instant) {
        if let Some(due) = self.under_way.remove(&write).filter(|_| was_sync) {
            let was_slow = now + (HUNG_AFTER - SLOW_AFTER) > due;
            self.slow_in_a_row = if was_slow { self.slow_in_a_row.saturating_add(1) } else { 0 };
        }
    }

    pub fn has_overdue(&self, now: Instant) -> bool {
        self.under_way.values().any(|&due| due <= now)
    }

    /// Whether the disk is too slow to be given second copies.
    pub fn is_slow(&self) -> bool {
        self.slow_in_a_row >= SLOW_IN_A_ROW
    }
}

#[derive(Default)]
pub struct Fitness {
    is_hung: bool,
    /// Why the Raft log cannot be written.
    pub log_failure: Option<Error>,
}

impl Fitness {
    /// A hung disk has to pass a probe as well, or one that hangs at every write would flap.
    pub fn needs_probe(&self, has_overdue: bool) -> bool {
        self.is_hung && !has_overdue
    }

    /// Returns whether the verdict on the disk has changed.
    pub fn judge_disk(&mut self, has_overdue: bool, probe_took: Option<Duration>) -> bool {
        let has_recovered = probe_took.is_some_and(|took| took < HUNG_AFTER / 2);
        let is_hung = has_overdue || (self.is_hung && !has_recovered);
        std::mem::replace(&mut self.is_hung, is_hung) != is_hung
    }

    pub fn hung_disk(&self) -> Option<Error> {
        let why = || format!("the node's disk hangs: a write has taken over {HUNG_AFTER:?}");
        self.is_hung.then(|| Error::unavailable(why()))
    }

    /// Why the node cannot follow a leader, if it cannot.
    pub fn hindrance(&self) -> Option<Error> {
        self.hung_disk().or_else(|| self.log_failure.clone())
    }
}

/// The peers that can dial this node, but cannot be dialled. Their calls to Raft are refused, so
/// that they neither lead nor stand. Raft would never notice, since a leader opens its links itself.
#[derive(Default)]
pub struct Unreachable(HashSet<NodeId>);

impl Unreachable {
    pub fn contains(&self, peer: NodeId) -> bool {
        self.0.contains(&peer)
    }

    pub fn answered(&mut self, peer: NodeId) {
        self.0.remove(&peer);
    }

    /// Returns whether so many failed dials in a row are enough to shut the peer out.
    pub fn failed(&mut self, peer: NodeId, in_a_row: u32) -> bool {
        if in_a_row >= FAILED_DIALS && self.0.len() < limits::NODES {
            self.0.insert(peer);
        }
        in_a_row >= FAILED_DIALS
    }
}
