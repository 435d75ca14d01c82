//! Gathers the nodes' lookups and the ranks' reports, and puts them in the log in bulletins.
//!
//! A bulletin has one record of each run that has changed, however many ranks have reported.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::step::Step;
use crate::catalog::{Bulletin, Change, Command};
use crate::jobs::{Report, Run, RunId};
use crate::sharing::Bound;
use crate::uplink::{Answer, Lookups, TeamLookups};
use crate::{AskId, InTeam, Scope, Time};

const RECORD_EVERY: Duration = Duration::from_secs(2);
/// Reports of further runs are dropped while this much waits for the log.
const MOST_BYTES: u64 = 8 << 20;

type Runs = BTreeMap<(InTeam<String>, RunId), Arc<Run>>;

pub(super) struct Recorder {
    /// The teams' hits and misses, and those of them that have changed since the last bulletin.
    lookups: TeamLookups,
    changed_lookups: TeamLookups,
    /// The runs that have changed since the last bulletin.
    changed: Runs,
    changed_bytes: u64,
    /// The runs of the bulletins that are on their way, and how many bulletins that is.
    proposed: Runs,
    bulletins: usize,
    proposed_at: Time,
    /// Asks that the next bulletin will answer, and those that the ones on their way will.
    waiting: Vec<AskId>,
    served: Vec<AskId>,
}

impl Recorder {
    pub fn new(step: &Step) -> Recorder {
        let mut lookups = step.catalog.statistics().totals();
        lookups.values_mut().for_each(|lookups| lookups.saved_ms = 0);
        Recorder {
            lookups,
            changed_lookups: TeamLookups::new(),
            changed: Runs::new(),
            changed_bytes: 0,
            proposed: Runs::new(),
            bulletins: 0,
            proposed_at: Time(0),
            waiting: Vec::new(),
            served: Vec::new(),
        }
    }

    pub fn lookups(&self, scope: Scope) -> TeamLookups {
        let within = self.lookups.iter().filter(|(team, _)| scope.covers(**team));
        within.map(|(&team, &lookups)| (team, lookups)).collect()
    }

    pub fn count(&mut self, more: TeamLookups) {
        for (team, more) in more.into_iter().filter(|(_, it)| it.hits > 0 || it.misses > 0) {
            let sum = self.lookups.entry(team).or_default();
            *sum += Lookups { saved_ms: 0, ..more };
            self.changed_lookups.insert(team, *sum);
        }
    }

    pub fn file(&mut self, report: Report, step: &Step) {
        let team = report.team;
        let name = (team.own(report.job.clone()), report.run);
        let recorded = || step.catalog.jobs().get(team, &report.job)?.run(report.run);
        let old = self.changed.get(&name).or(self.proposed.get(&name)).or_else(recorded);
        let mut run = old.map_or_else(|| Run::new(&report, step.now), |old| Run::clone(old));
        run.add(report);
        let others = self.changed_bytes - self.changed.get(&name).map_or(0, |old| old.weight());
        let own = self.changed.iter().filter(|((job, _), _)| job.team == team);
        let own = || own.map(|(_, run)| run.weight()).sum();
        let has_room = Bound(MOST_BYTES).allows(others, own, step.catalog.shares());
        if has_room && old.is_none_or(|old| **old != run) {
            self.changed_bytes = others + run.weight();
            self.changed.insert(name, run.into());
        }
    }

    /// Answers once the catalog has every report so far.
    pub fn await_runs(&mut self, ask_id: AskId, step: &mut Step) {
        match (self.changed.is_empty(), self.proposed.is_empty()) {
            (true, true) => step.answer(ask_id, Answer::Done),
            (true, false) => self.served.push(ask_id),
            (false, _) => self.waiting.push(ask_id),
        }
        self.tick(step);
    }

    pub fn tick(&mut self, step: &mut Step) {
        let is_due = step.now.since(self.proposed_at) >= RECORD_EVERY || !self.waiting.is_empty();
        if is_due && self.bulletins == 0 {
            self.record(step);
        }
    }

    pub fn record(&mut self, step: &mut Step) {
        if self.changed.is_empty() && self.changed_lookups.is_empty() {
            return;
        }
        let mut runs =
            Vec::from_iter(self.changed.iter().map(|((job, _), it)| (job.clone(), it.clone())));
        runs.sort_by_key(|(_, run)| run.started);
        let lookups = std::mem::take(&mut self.changed_lookups);
        let bulletin = Some(Arc::new(Bulletin { lookups, runs }));
        step.propose_change(Change { bulletin, ..Change::new(None, step.now, Command::HEARTBEAT) });
        self.proposed.append(&mut self.changed);
        self.served.append(&mut self.waiting);
        (self.proposed_at, self.changed_bytes) = (step.now, 0);
        self.bulletins += 1;
    }

    pub fn applied(&mut self, change: &Change, step: &mut Step) {
        self.bulletins = self.bulletins.saturating_sub(change.bulletin.is_some().into());
        if change.bulletin.is_some() && self.bulletins == 0 {
            self.proposed.clear();
            self.served.drain(..).for_each(|ask_id| step.answer(ask_id, Answer::Done));
            self.tick(step);
        }
    }
}
