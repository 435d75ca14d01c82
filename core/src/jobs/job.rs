//! What is remembered of one job: its last runs in full, and sums of the others.

use std::collections::{HashSet, VecDeque};
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::run::{Run, RunId};
use crate::{Key, Time};

/// The runs whose programs count as the job's. One alone may have been cut short.
pub const LATEST_RUNS: usize = 3;
const MOST_RUNS: usize = 16;
/// Past this, the oldest runs do without their lists of programs.
const MOST_BYTES: u64 = 512 << 10;
const MOST_DAYS: usize = 92;
const MOST_SUMMED_IDS: usize = 256;
const DAY_MS: u64 = 86_400_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The latest first, by their first reports. No clock has a say in that.
    runs: VecDeque<Arc<Run>>,
    /// The earlier runs by day, each with its last start. The oldest stands for all before it too.
    days: VecDeque<(Time, Totals)>,
    /// The runs that were summed last, so that one which still reports is not counted again.
    summed: VecDeque<RunId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub runs: u64,
    pub hits: u64,
    pub compiles: u64,
    /// Wall time, which is the slowest rank's.
    pub saved: Duration,
}

impl Job {
    /// The latest first.
    pub fn runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.runs.iter()
    }

    pub fn latest(&self) -> &Arc<Run> {
        self.runs.front().expect("a job begins with a run")
    }

    pub fn run(&self, id: RunId) -> Option<&Arc<Run>> {
        self.runs().find(|run| run.id == id)
    }

    /// Roughly the share of its runs that compile nothing. It is a half after the first.
    pub fn steadiness(&self) -> f32 {
        let steady = self.runs().filter(|run| run.compiles() == 0).count();
        (steady + 1) as f32 / (self.runs.len() + 1) as f32
    }

    /// Of the runs that started at that time or later. Summed ones count by whole days.
    pub fn totals(&self, since: Time) -> Totals {
        let recent = self.runs().map(|run| (run.started, Totals::of(run)));
        let mut sum = Totals::default();
        let all = recent.chain(self.days.iter().copied());
        all.filter(|&(at, _)| at >= since).for_each(|(_, totals)| sum += totals);
        sum
    }

    /// The entries that the latest runs used, each once, those of the last run first.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        let mut seen = HashSet::new();
        let uses = self.runs().take(LATEST_RUNS).flat_map(|run| &run.programs);
        uses.map(|program| &program.key).filter(move |&key| seen.insert(key))
    }

    /// Whether any run that still has its list of programs has used the key.
    pub fn has_used(&self, key: &Key) -> bool {
        self.runs().flat_map(|run| &run.programs).any(|program| program.key == *key)
    }

    /// What the next run is likely to ask for, in order. A function that has been compiled anew
    /// has most likely changed, so its earlier programs are left out.
    pub fn expected(&self) -> Vec<&Key> {
        let (mut keys, mut seen, mut changed) = (Vec::new(), HashSet::new(), HashSet::new());
        for run in self.runs().take(LATEST_RUNS) {
            let common = run.programs.iter().filter(|it| run.is_common(it)).map(|it| &it.key);
            keys.extend(
                common.filter(|&key| !changed.contains(&key.function()) && seen.insert(key)),
            );
            changed
                .extend(run.programs.iter().filter(|it| it.compiled).map(|it| it.key.function()));
        }
        keys
    }

    /// Takes in a run, or a later state of one. Returns what it had saved before, if it counts.
    pub(super) fn record(&mut self, run: Arc<Run>) -> Option<Duration> {
        let mut before = Duration::ZERO;
        match self.runs.iter_mut().find(|old| old.id == run.id) {
            Some(old) => before = std::mem::replace(old, run).slowest.saved,
            None if self.summed.contains(&run.id) => return None,
            None => self.runs.push_front(run),
        }
        if let Some(oldest) = self.runs.remove(MOST_RUNS) {
            self.sum_up(&oldest);
        }
        for place in (LATEST_RUNS..self.runs.len()).rev() {
            if self.weight() > MOST_BYTES {
                Arc::make_mut(&mut self.runs[place]).programs = Vec::new();
            }
        }
        Some(before)
    }

    /// Puts another cluster's runs behind its own, as far as they would count among the latest.
    pub(super) fn adopt(&mut self, earlier: &[Arc<Run>]) {
        for run in earlier {
            if self.runs.len() < LATEST_RUNS && self.run(run.id).is_none() {
                self.runs.push_back(run.clone());
            }
        }
    }

    fn sum_up(&mut self, run: &Run) {
        self.summed.truncate(MOST_SUMMED_IDS - 1);
        self.summed.push_front(run.id);
        match self.days.back_mut() {
            Some((at, totals)) if at.0 / DAY_MS == run.started.0 / DAY_MS => {
                *at = run.started.max(*at);
                *totals += Totals::of(run);
            }
            _ => self.days.push_back((run.started, Totals::of(run))),
        }
        if self.days.len() > MOST_DAYS
            && let Some((_, oldest)) = self.days.pop_front()
        {
            self.days[0].1 += oldest;
        }
    }

    pub(super) fn weight(&self) -> u64 {
        let sums = 64 * self.days.len() + 8 * self.summed.len();
        512 + sums as u64 + self.runs().map(|run| run.weight()).sum::<u64>()
    }
}

impl Totals {
    fn of(run: &Run) -> Totals {
        Totals { runs: 1, hits: run.hits(), compiles: run.compiles(), saved: run.slowest.saved }
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, more: Totals) {
        self.runs += more.runs;
        self.hits = self.hits.saturating_add(more.hits);
        self.compiles = self.compiles.saturating_add(more.compiles);
        self.saved = self.saved.saturating_add(more.saved);
    }
}
