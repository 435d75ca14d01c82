//! Explaining misses as they happen, and answering for them afterwards.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tpucache_core::access::Grant;
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::why::{self, About, Evidence, InactiveWorker, Miss, MissReports, RecentMisses};
use tpucache_core::{Error, Key, Locator, Result, Scope, Team, limits};
use tpucache_proto::v1::{ReportRequest, Run, WhyResponse};

use super::jobs::Jobs;
use super::request::Caller;
use super::sketches::Sketches;
use crate::misses::MissLog;
use crate::replica::Replica;
use crate::seams::clock::now;
use crate::uplink::Uplink;
use crate::usage::Usage;

/// A worker without the cache is taken for a rank of the run that began up to this long after it.
const BEFORE_A_RUN: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Misses {
    pub(crate) jobs: Jobs,
    pub(crate) sketches: Sketches,
    pub(crate) replica: Arc<Replica>,
    pub(crate) uplink: Arc<Uplink>,
    pub(crate) usage: Arc<Usage>,
    pub(crate) miss_log: Arc<MissLog>,
    /// This node's name.
    pub(crate) node: String,
}

impl Misses {
    /// A lookup has found nothing.
    pub fn missed(&self, caller: &Caller, locator: &Locator) {
        match locator {
            _ if caller.uncounted => {}
            Locator::Uid(_) => self.usage.miss_by_uid(caller.team()),
            Locator::Key(key) => {
                let key = key.clone().in_team(caller.team());
                let miss = self.explain(caller, Evidence::of_lookup(key, now()));
                self.file(MissReports { misses: vec![miss], ..MissReports::default() });
            }
        }
    }

    /// Each piece of evidence comes with its program's packed sketch, which may be empty.
    pub async fn reported(&self, caller: &Caller, all: Vec<(Evidence, Bytes)>) -> Vec<Miss> {
        let explain = |(evidence, sketch)| (self.explain(caller, evidence), sketch);
        let (mut misses, sketches): (Vec<Miss>, Vec<Bytes>) = all.into_iter().map(explain).unzip();
        // They are filed at once too, since the worker may end while sketches are being fetched.
        self.file_misses(&misses);
        if sketches.iter().any(|sketch| !sketch.is_empty()) {
            for (miss, sketch) in misses.iter_mut().zip(sketches) {
                if let Some(nearest) = miss.nearest.as_ref().filter(|_| !sketch.is_empty()) {
                    self.sketches.refine(&mut miss.reasons, nearest, sketch).await;
                }
            }
            self.file_misses(&misses);
        }
        misses
    }

    /// It goes by the replica, so that no worker waits for a leader to be told why it compiles.
    fn explain(&self, caller: &Caller, evidence: Evidence) -> Miss {
        let reported_again_later = evidence.compiles && evidence.compiled_in.is_none();
        let miss =
            evidence.explain((&self.replica.read(), &caller.grant), &caller.job, &self.node, now());
        if !reported_again_later && !caller.uncounted {
            self.usage.miss(&miss);
        }
        miss
    }

    fn file_misses(&self, oldest_first: &[Miss]) {
        let misses = oldest_first.iter().rev().cloned().collect();
        self.file(MissReports { misses, ..MissReports::default() });
    }

    pub fn note_inactive(&self, caller: Caller, report: &ReportRequest) {
        let [worker, problem] = [&report.worker, &report.problem].map(|it| limits::abridge(it));
        let ReportRequest { deliberate, limited, .. } = *report;
        if limited {
            tracing::warn!(?worker, ?problem, "a worker has limited use of the cache");
        } else if !deliberate {
            tracing::warn!(?worker, ?problem, "a worker cannot use the cache");
            self.usage.inactive_worker();
        }
        let (team, job, node) = (caller.team(), caller.job, self.node.clone());
        let inactive = vec![InactiveWorker {
            team,
            worker,
            job,
            node,
            problem,
            deliberate,
            limited,
            at: now(),
        }];
        self.file(MissReports { inactive, ..MissReports::default() });
    }

    fn file(&self, reports: MissReports) {
        let news = self.miss_log.file(reports);
        self.uplink.tell(|| news);
    }

    pub async fn of_key(&self, grant: &Grant, key: Key, with_diff: bool) -> Result<WhyResponse> {
        let (key, scope) = (key.in_team(grant.team), Scope::Team(grant.team));
        let (reports, partial) = self.in_cluster(scope, &About::Key(key.clone())).await;
        let (mut state, comparison) = {
            let (catalog, misses) = (self.replica.read(), &reports.misses);
            let view = (&*catalog, grant);
            (why::state(view, &key, misses, now()), why::comparison(view, &key, misses))
        };
        if let Some(keys) = comparison.as_ref().filter(|_| state.len() > 1) {
            self.sketches.refine_stored(&mut state, keys).await;
        }
        let is_stored = state.iter().any(|reason| reason.kind != why::Kind::NeverStored);
        let mut response = respond(reports, partial);
        response.known |= is_stored;
        response.state = state.into_iter().map(Into::into).collect();
        if with_diff && response.known {
            let why = format!("{key} has no entry, or its function no earlier one, to compare");
            response.diff = self.sketches.diff(&comparison.ok_or(Error::NotFound(why))?).await?;
        }
        Ok(response)
    }

    pub async fn of_job(&self, team: Team, name: String) -> WhyResponse {
        let (name, job) =
            self.jobs.find(team, &name).await.map_or((name, None), |(name, it)| (name, Some(it)));
        let (mut reports, partial) = self.in_cluster(Scope::Team(team), &About::Job(name)).await;
        let Some(run) = job.as_ref().map(|job| job.latest()) else {
            return respond(reports, partial);
        };
        reports.misses.retain(|miss| miss.is_of(run));
        reports.inactive.retain(|worker| worker.at + BEFORE_A_RUN >= run.started);
        WhyResponse { known: true, latest_run: Some(Run::brief(run)), ..respond(reports, partial) }
    }

    /// The leader's misses with this node's own, and whether the leader's are missing.
    pub(super) async fn in_cluster(&self, scope: Scope, about: &About) -> (MissReports, bool) {
        let own = self.miss_log.about(scope, about);
        match self.uplink.consult(Ask::Misses(about.clone()).within(scope)).await {
            Some(Answer::Misses(leaders)) => {
                (RecentMisses::merge([leaders, own], about, now()), false)
            }
            _ => (own, true),
        }
    }
}

fn respond(reports: MissReports, partial: bool) -> WhyResponse {
    WhyResponse {
        known: reports != MissReports::default(),
        misses: reports.misses.into_iter().map(Into::into).collect(),
        inactive_workers: reports.inactive.into_iter().map(Into::into).collect(),
        partial,
        ..WhyResponse::default()
    }
}
