//! The counts of what workers have looked up, and the hits that the leader has yet to hear of.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use parking_lot::Mutex;
use tpucache_core::history::{History, Span};
use tpucache_core::uplink::{Lookups, Up};
use tpucache_core::why::{Class, Kind, Miss};
use tpucache_core::{Entry, Uid};

use crate::node::now;

#[derive(Default)]
pub struct Usage(Mutex<State>);

#[derive(Default)]
struct State {
    counts: Counts,
    /// Since the last report, and so of no more entries than the replica has.
    hits: HashMap<Uid, u64>,
    /// The lookups on all nodes, as far as this one has been told.
    cluster: History,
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
}

impl Usage {
    pub fn hit(&self, entry: &Entry) {
        let saved_ms = entry.compile_time().as_millis() as u64;
        let mut state = self.0.lock();
        state.counts.lookups += Lookups { hits: 1, misses: 0, saved_ms };
        *state.hits.entry(entry.uid).or_default() += 1;
    }

    /// A lookup by uid has no key to explain.
    pub fn miss_by_uid(&self) {
        self.0.lock().counts.lookups.misses += 1;
    }

    pub fn miss(&self, miss: &Miss) {
        let counts = &mut self.0.lock().counts;
        let kind = miss.reasons.first().map_or(Kind::Other, |reason| reason.kind);
        *counts.misses.entry(kind).or_default() += 1;
        if miss.class != Class::Trivial {
            counts.lookups.misses += 1;
            counts.compiles += u64::from(miss.compiled_in.is_some());
            counts.compile_time += miss.compiled_in.unwrap_or_default();
        }
    }

    pub fn inactive_worker(&self) {
        self.0.lock().counts.inactive_reports += 1;
    }

    pub fn counted_in_cluster(&self, more: Lookups) {
        self.0.lock().cluster.add(now(), more);
    }

    pub fn history(&self, span: Span) -> Vec<Lookups> {
        self.0.lock().cluster.over(span, now())
    }

    pub fn lookups(&self) -> Lookups {
        self.0.lock().counts.lookups
    }

    pub fn counts(&self) -> Counts {
        self.0.lock().counts.clone()
    }

    pub fn report(&self) -> Option<Up> {
        let hits = std::mem::take(&mut self.0.lock().hits);
        (!hits.is_empty()).then(|| Up::Hits(hits.into_iter().collect()))
    }
}
