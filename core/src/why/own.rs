//! A node's own misses, and which of them the leader is told, and when.

use std::num::NonZeroUsize;

use super::recent::{About, MissReports, RecentMisses};
use crate::{Scope, Time};

const ROOM: NonZeroUsize = NonZeroUsize::new(512).unwrap();
/// The most reports that a new leader is told again. They are few, since every node does so at
/// once.
const REPLAYED: usize = 128;
/// Missed lookups can come by the thousand. Past so many, they wait for the next ping.
const PROMPT_LOOKUPS: usize = 16;

pub struct OwnMisses {
    all: RecentMisses,
    untold: RecentMisses,
    /// The missed lookups since the last ping.
    lookups: usize,
}

impl OwnMisses {
    pub fn new(saved: MissReports) -> OwnMisses {
        let mut all = RecentMisses::new(ROOM);
        all.file(saved);
        OwnMisses { all, untold: RecentMisses::new(ROOM), lookups: 0 }
    }

    pub fn all(&self) -> &RecentMisses {
        &self.all
    }

    /// Returns what to tell the leader at once.
    pub fn file(&mut self, reports: MissReports) -> Option<MissReports> {
        self.all.file(reports.clone());
        if reports.are_only_lookups() {
            self.lookups += 1;
            if self.lookups > PROMPT_LOOKUPS {
                self.untold.file(reports);
                return None;
            }
        }
        Some(reports)
    }

    /// The reports that have waited for the next ping, if any.
    pub fn report(&mut self, now: Time) -> Option<MissReports> {
        (std::mem::take(&mut self.lookups) > PROMPT_LOOKUPS).then(|| {
            std::mem::replace(&mut self.untold, RecentMisses::new(ROOM)).reports(
                Scope::All,
                &About::Everything,
                now,
            )
        })
    }

    /// What a new leader is told: the real compiles first.
    pub fn replay(&self, now: Time) -> Option<MissReports> {
        let mut reports = self.all.reports(Scope::All, &About::Everything, now);
        reports.misses.sort_by_key(|miss| miss.class);
        reports.misses.truncate(REPLAYED);
        reports.inactive.truncate(REPLAYED);
        (reports != MissReports::default()).then_some(reports)
    }
}
