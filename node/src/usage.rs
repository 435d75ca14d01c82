//! The counts of what workers have looked up, and what of them the leader has yet to hear.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tpucache_core::jobs::Report;
use tpucache_core::node::reports::OwnReports;
use tpucache_core::uplink::{Lookups, TeamLookups, Up};
use tpucache_core::why::{Class, Kind, Miss};
use tpucache_core::{Entry, Scope, Team, Uid};

use crate::seams::clock::instant;
use crate::uplink::Uplink;

#[derive(Default)]
pub struct Usage(Mutex<State>, Notify);

#[derive(Default)]
struct State {
    counts: Counts,
    /// Since the last report, and so of no more entries than the replica has.
    hits: HashMap<Uid, u64>,
    by_team: HashMap<Team, Lookups>,
    /// The lookups that a leader has yet to be told of.
    untold: HashMap<Team, Lookups>,
    reports: OwnReports,
}

/// Each has only grown since the node started.
#[derive(Clone, Default)]
pub struct Counts {
    pub lookups: Lookups,
    /// By their first reason. Trivial compiles are here, though not in `lookups`.
    pub misses: BTreeMap<Kind, u64>,
    /// The compiles that workers have reported, but for the trivial ones.
    pub compiles: u64,
    pub compile_time: Duration,
    pub inactive_reports: u64,
    pub stale_traces: u64,
}

impl State {
    fn count(&mut self, team: Team, more: Lookups) {
        self.counts.lookups += more;
        *self.by_team.entry(team).or_default() += more;
        *self.untold.entry(team).or_default() += more;
    }
}

impl Usage {
    pub fn count_on_from(&self, earlier: Lookups) {
        let mut state = self.0.lock();
        state.counts.lookups += earlier;
        *state.by_team.entry(Team::DEFAULT).or_default() += earlier;
    }

    pub fn hit(&self, team: Team, entry: &Entry) {
        let mut state = self.0.lock();
        state.count(team, Lookups { hits: 1, ..Lookups::default() });
        if state.hits.is_empty() {
            self.1.notify_one();
        }
        *state.hits.entry(entry.uid).or_default() += 1;
    }

    /// Returns once there are hits to report.
    pub async fn has_hits(&self) {
        self.1.notified().await;
    }

    /// A lookup by uid has no key to explain.
    pub fn miss_by_uid(&self, team: Team) {
        self.0.lock().count(team, Lookups { misses: 1, ..Lookups::default() });
    }

    pub fn miss(&self, miss: &Miss) {
        let mut state = self.0.lock();
        let misses = u64::from(miss.class != Class::Trivial);
        state.count(miss.key.team(), Lookups { misses, ..Lookups::default() });
        let counts = &mut state.counts;
        let kind = miss.reasons.first().map_or(Kind::Other, |reason| reason.kind);
        *counts.misses.entry(kind).or_default() += 1;
        if miss.class != Class::Trivial {
            counts.compiles += u64::from(miss.compiled_in.is_some());
            counts.compile_time += miss.compiled_in.unwrap_or_default();
        }
    }

    pub fn inactive_worker(&self) {
        self.0.lock().counts.inactive_reports += 1;
    }

    pub fn ran(&self, report: Report) -> Up {
        let mut state = self.0.lock();
        let news = state.reports.file(report.clone(), instant());
        state.count(report.team, Lookups::saving(news.saved));
        state.counts.stale_traces += news.stale_traces;
        Up::Run(report.into())
    }

    /// The reports of runs that the last leader, who was last heard then, may not have recorded.
    pub fn replay(&self, last_heard: Instant) -> Vec<Up> {
        let reports = self.0.lock().reports.replay(last_heard, instant());
        reports.into_iter().map(|report| Up::Run(report.into())).collect()
    }

    pub fn lookups(&self) -> Lookups {
        self.0.lock().counts.lookups
    }

    pub fn lookups_within(&self, scope: Scope) -> Lookups {
        let state = self.0.lock();
        state.by_team.iter().filter(|(team, _)| scope.covers(**team)).map(|(_, &it)| it).sum()
    }

    pub fn counts(&self) -> Counts {
        self.0.lock().counts.clone()
    }

    /// Tells the leader what it has yet to hear, if there is one.
    pub fn report(&self, uplink: &Uplink) {
        if !uplink.has_leader() {
            return;
        }
        let (hits, lookups) = {
            let State { hits, untold, .. } = &mut *self.0.lock();
            (std::mem::take(hits), TeamLookups::from_iter(untold.drain()))
        };
        uplink.tell(|| (!hits.is_empty()).then(|| Up::Hits(hits.into_iter().collect())));
        uplink.tell(|| (!lookups.is_empty()).then_some(Up::Lookups(lookups)));
    }
}
