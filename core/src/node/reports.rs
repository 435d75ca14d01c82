//! The latest report of each process that this node has served, to tell a new leader again.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use lru::LruCache;

use crate::InTeam;
use crate::jobs::{Fate, Report, RunId};

const ROOM: NonZeroUsize = NonZeroUsize::new(64).unwrap();
/// A leader that has had a report for this long has put it in the log.
const RECORDED_WITHIN: Duration = Duration::from_secs(30);

pub struct OwnReports(LruCache<(InTeam<RunId>, u32), (Report, Instant)>);

impl Default for OwnReports {
    fn default() -> OwnReports {
        OwnReports(LruCache::sparse(ROOM))
    }
}

/// What a report adds to this node's counts.
pub struct News {
    /// A run's savings count on the node of its first rank, so that a sum over the nodes has them
    /// once.
    pub saved: Duration,
    pub stale_traces: u64,
}

impl OwnReports {
    pub fn file(&mut self, report: Report, now: Instant) -> News {
        let counts = |report: &Report| {
            let saved =
                if report.process.rank == 0 { report.process.saved } else { Duration::ZERO };
            (saved, report.traces.of(Fate::Stale).count() as u64)
        };
        let (saved, stale) = counts(&report);
        let earlier = self.0.put((report.team.own(report.run), report.process.rank), (report, now));
        let counted = earlier.map(|(report, _)| counts(&report)).unwrap_or_default();
        News {
            saved: saved.saturating_sub(counted.0),
            stale_traces: stale.saturating_sub(counted.1),
        }
    }

    /// The reports that the last leader, who was last heard at that time, may not have recorded.
    pub fn replay(&self, last_heard: Instant, now: Instant) -> Vec<Report> {
        let all = self.0.iter().rev().map(|(_, filed)| filed);
        let recent = all.filter(|(_, at)| *at + RECORDED_WITHIN > last_heard);
        recent.map(|(it, at)| Report { age: it.age + (now - *at), ..it.clone() }).collect()
    }
}
