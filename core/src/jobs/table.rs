//! All jobs, by name. Each has a bound of its own, so only thousands of names fill the table.
//! The team that takes most of it then loses its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::job::Job;
use super::run::Run;
use crate::{InTeam, Scope, Team, Time};

const MOST_BYTES: u64 = 64 << 20;
/// A job that has restarted outlasts one that ran once by this long, since a sweep may give each
/// of its trials a name.
const KEPT_LONGER: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Jobs(BTreeMap<Team, Table>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Table {
    by_name: BTreeMap<String, Arc<Job>>,
    weight: u64,
}

impl Jobs {
    pub fn get(&self, team: Team, name: &str) -> Option<&Arc<Job>> {
        self.0.get(&team)?.by_name.get(name)
    }

    /// By any of the [`spellings`] of its name.
    pub fn find(&self, team: Team, name: &str) -> Option<(&String, &Arc<Job>)> {
        spellings(name).iter().find_map(|name| self.0.get(&team)?.by_name.get_key_value(name))
    }

    pub fn within(&self, scope: Scope) -> impl Iterator<Item = (InTeam<&str>, &Arc<Job>)> {
        let tables = self.0.iter().filter(move |(team, _)| scope.covers(**team));
        tables.flat_map(|(team, it)| it.by_name.iter().map(|(name, job)| (team.own(&**name), job)))
    }

    /// Returns what the run had saved before, unless it is too old to count.
    pub(crate) fn record(&mut self, name: &InTeam<String>, run: Arc<Run>) -> Option<Duration> {
        self.change(name, |job| job.record(run))
    }

    /// Takes in the runs that another cluster has had of the job, the latest first.
    pub(crate) fn adopt(&mut self, name: &InTeam<String>, runs: &[Arc<Run>]) {
        if !runs.is_empty() {
            self.change(name, |job| job.adopt(runs));
        }
    }

    fn change<T>(&mut self, name: &InTeam<String>, change: impl FnOnce(&mut Job) -> T) -> T {
        let mut job = self.0.entry(name.team).or_default().remove(&name.name).unwrap_or_default();
        let result = change(Arc::make_mut(&mut job));
        while self.0.values().map(|table| table.weight).sum::<u64>() + job.weight() > MOST_BYTES
            && let Some(heaviest) = self.0.values_mut().max_by_key(|table| table.weight)
            && let Some((oldest, _)) = heaviest.by_name.iter().min_by_key(|(_, job)| standing(job))
        {
            heaviest.remove(&oldest.clone());
        }
        let table = self.0.entry(name.team).or_default();
        table.weight += job.weight();
        table.by_name.insert(name.name.clone(), job);
        result
    }
}

impl Table {
    fn remove(&mut self, name: &str) -> Option<Arc<Job>> {
        let job = self.by_name.remove(name)?;
        self.weight = self.weight.saturating_sub(job.weight());
        Some(job)
    }
}

/// What a person may mean by a job's name, who may have left out a script's `.py`.
pub fn spellings(name: &str) -> [String; 2] {
    [name.to_owned(), format!("{name}.py")]
}

fn standing(job: &Job) -> Time {
    job.latest().started + job.runs().nth(1).map_or(Duration::ZERO, |_| KEPT_LONGER)
}
