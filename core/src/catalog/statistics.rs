//! The cluster's memory of its own use: each team's lookups over time, and its jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::history::{History, Span};
use crate::jobs::{Jobs, Run};
use crate::lookups::{Lookups, TeamLookups};
use crate::{InTeam, Scope, Team, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    histories: BTreeMap<Team, History>,
    pub(super) jobs: Jobs,
}

/// What the leader has gathered since its last one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bulletin {
    /// All hits and misses since the cluster was founded, of the teams that have had more.
    pub lookups: TeamLookups,
    /// The runs that are new or have changed, each with its job.
    pub runs: Vec<(InTeam<String>, Arc<Run>)>,
}

impl Statistics {
    /// Since the cluster was founded.
    pub fn totals(&self) -> TeamLookups {
        self.histories.iter().map(|(&team, history)| (team, history.total())).collect()
    }

    /// Every period of the span, the oldest first.
    pub fn over(&self, scope: Scope, span: Span, now: Time) -> Vec<Lookups> {
        let mut sums = vec![Lookups::default(); span.periods()];
        for (_, history) in self.histories.iter().filter(|(team, _)| scope.covers(**team)) {
            sums.iter_mut().zip(history.over(span, now)).for_each(|(sum, more)| *sum += more);
        }
        sums
    }

    pub(super) fn apply(&mut self, Bulletin { lookups, runs }: &Bulletin, at: Time) {
        for (&team, lookups) in lookups {
            let history = self.histories.entry(team).or_default();
            history.add(at, lookups.since(history.total()));
        }
        for (job, run) in runs {
            if let Some(before) = self.jobs.record(job, run.clone()) {
                let [before, now] = [before, run.slowest.saved].map(Lookups::saving);
                let history = self.histories.entry(job.team).or_default();
                history.subtract(before.since(now));
                history.add(at, now.since(before));
            }
        }
    }
}

impl Bulletin {
    pub(super) fn weight(&self) -> u64 {
        64 * self.lookups.len() as u64 + self.runs.iter().map(|(_, run)| run.weight()).sum::<u64>()
    }
}
