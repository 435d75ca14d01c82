//! The records of jobs: taking in what their processes report, and answering for them.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tpucache_core::catalog::{BucketCommand, Command};
use tpucache_core::jobs::{self, Job};
use tpucache_core::uplink::Ask;
use tpucache_core::{Error, Key, Result, Scope, Team, Time};
use tpucache_proto::v1::{JobSummary, RunReport};

use super::request::Caller;
use crate::bucket::Bucket;
use crate::replica::Replica;
use crate::seams::clock::now;
use crate::uplink::Uplink;
use crate::usage::Usage;

const READ_WITHIN: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Jobs {
    pub(crate) replica: Arc<Replica>,
    pub(crate) uplink: Arc<Uplink>,
    pub(crate) usage: Arc<Usage>,
    pub(crate) bucket: Option<Arc<Bucket>>,
    /// This node's name.
    pub(crate) node: String,
}

impl Jobs {
    pub fn report(&self, caller: Caller, report: RunReport) -> Result<()> {
        if caller.job.is_empty() {
            return Err(Error::invalid("a run's report must name its job, in `tpucache-job-bin`"));
        }
        let news = self
            .usage
            .ran(report.into_report(caller.grant.team.own(caller.job), self.node.clone())?);
        self.uplink.tell(|| Some(news));
        Ok(())
    }

    /// With `using`, only the jobs that have used that key of their own team.
    pub async fn list(
        &self,
        scope: Scope,
        within: Option<Duration>,
        using: Option<&Key>,
    ) -> Vec<JobSummary> {
        self.catch_up().await;
        let since = within.map_or(Time(0), |span| now().before(span));
        let catalog = self.replica.read();
        let mut jobs = Vec::from_iter(catalog.jobs().within(scope));
        jobs.retain(|(_, job)| using.is_none_or(|key| job.has_used(key)));
        jobs.sort_by_key(|(_, job)| Reverse(job.latest().started));
        let summaries = jobs.into_iter().map(|(name, job)| JobSummary::new(name, job, since));
        summaries.filter(|summary| summary.runs > 0).collect()
    }

    /// The job and its whole name.
    pub async fn find(&self, team: Team, name: &str) -> Result<(String, Arc<Job>)> {
        let known = || {
            let catalog = self.replica.read();
            catalog.jobs().find(team, name).map(|(name, job)| (name.clone(), job.clone()))
        };
        self.catch_up().await;
        if known().is_none() {
            let reads = jobs::spellings(name).map(|name| self.restore(team, name));
            drop(tokio::time::timeout(READ_WITHIN, join_all(reads)).await);
        }
        known().ok_or_else(|| Error::NotFound(format!("no run of job {name:?} is on record")))
    }

    /// Brings the job's runs into the catalog, if the bucket has any.
    async fn restore(&self, team: Team, name: String) -> Option<()> {
        let may_commit = self.replica.read().rules().bucket_upkeep && self.uplink.has_leader();
        let (bucket, job) = (self.bucket.as_ref().filter(|_| may_commit)?, team.own(name));
        let runs = bucket.runs(&job).await.ok().filter(|runs| !runs.is_empty())?;
        self.uplink.commit(Command::Bucket(BucketCommand::Job(job, runs))).await.ok().map(drop)
    }

    /// Has the replica take in every run that has been reported, if a leader is there to see to it.
    pub async fn catch_up(&self) {
        if self.uplink.leader().is_some_and(|leader| leader.protocol >= 3) {
            self.uplink.consult(Ask::Runs).await;
        }
    }
}
