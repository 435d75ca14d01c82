//! The steps by which a node that is told to stop hands over what only it has.

use std::time::{Duration, Instant};

use super::link::Patience;

/// The time for all the steps together. A preempted pod is killed after 15 s.
const STOP_WITHIN: Duration = Duration::from_secs(9);
/// How much of that time the bucket may take to catch up.
const FLUSH_WITHIN: Duration = Duration::from_secs(4);
/// Time for an election, should this node's own departure cause one.
const LEADERLESS_FOR: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug)]
pub enum Farewell {
    /// Have the hits that the node has counted committed.
    HandOverHits,
    /// Wait for the bucket to catch up. The whole cluster may be stopping, and leave only that.
    FlushBucket { until: Instant },
    /// Ask the leader to move the node's leadership, vote and last copies.
    AskToLeave { patience: Patience, until: Instant },
}

pub struct Leaving {
    stop_by: Instant,
    patience: Patience,
    last: Option<Farewell>,
}

impl Leaving {
    /// A node that has long been without a leader does not wait for one now.
    pub fn begin(leaderless_for: Duration, now: Instant) -> Leaving {
        let patience = Patience::UpTo(LEADERLESS_FOR.saturating_sub(leaderless_for));
        Leaving { stop_by: now + STOP_WITHIN, patience, last: None }
    }

    /// What to do once the last step has ended, however it did. `None` means stop.
    pub fn next(&mut self, has_leader: bool, is_alone: bool, now: Instant) -> Option<Farewell> {
        let step = match self.last {
            None => Farewell::HandOverHits,
            Some(Farewell::HandOverHits) if has_leader => {
                Farewell::FlushBucket { until: now + FLUSH_WITHIN }
            }
            Some(Farewell::HandOverHits | Farewell::FlushBucket { .. }) if !is_alone => {
                Farewell::AskToLeave { patience: self.patience, until: self.stop_by }
            }
            Some(_) => return None,
        };
        Some(*self.last.insert(step))
    }
}
