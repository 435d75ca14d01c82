//! The calls about jobs: their records, and fetching their programs ahead of them.

use std::time::Duration;

use futures::TryStreamExt;
use tonic::Streaming;
use tpucache_core::{Error, Result, limits};
use tpucache_proto::v1::{self, PrefetchProgress};

use crate::caller::Caller;
use crate::failure::{Failure, too_old};
use crate::key::Key;

pub struct Jobs<'a>(pub(crate) &'a Caller);

/// The nodes that a prefetch is for.
#[derive(Clone, Debug)]
pub enum Destination {
    ThisNode,
    FailureDomain(String),
    Everywhere,
}

impl Jobs<'_> {
    /// The jobs that have started `within` that time, or ever, the latest first.
    pub async fn list(&self, within: Option<Duration>) -> Result<Vec<v1::JobSummary>> {
        let within_ms = within.map(|span| span.as_millis().try_into().unwrap_or(u64::MAX));
        self.list_as(&v1::ListJobsRequest { within_ms, using: None }).await
    }

    /// The jobs that have used the key in a run that is still on record.
    pub async fn using(&self, key: &Key) -> Result<Vec<v1::JobSummary>> {
        let using = Some((&key.in_full()?).into());
        self.list_as(&v1::ListJobsRequest { within_ms: None, using }).await
    }

    async fn list_as(&self, request: &v1::ListJobsRequest) -> Result<Vec<v1::JobSummary>> {
        let list = self.0.call(|mut grpc, _| async move {
            let jobs = grpc.list_jobs(request.clone()).await.map_err(too_old)?;
            Ok(jobs.into_inner().try_collect().await?)
        });
        Ok(list.await?)
    }

    /// `NotFound` if the job has no run on record.
    pub async fn describe(&self, name: &str) -> Result<v1::Job> {
        let request = &v1::DescribeJobRequest { name: limits::job_name(name) };
        self.0
            .unary(
                |mut grpc| async move { grpc.describe_job(request.clone()).await.map_err(too_old) },
            )
            .await
    }

    /// Says that the job is about to start on the node's host, and returns the keys that it is
    /// likely to ask for. The fetching goes on after this.
    pub async fn expect(&self, name: &str) -> Result<Vec<String>> {
        let request = &v1::ExpectRequest { job: limits::job_name(name) };
        let call = self
            .0
            .unary(|mut grpc| async move { grpc.expect(request.clone()).await.map_err(too_old) });
        Ok(call.await?.keys)
    }

    /// Brings the entries of the keys, and of a job's last runs, to some nodes. Returns how it ended.
    pub async fn prefetch(
        &self,
        keys: &[Key],
        job: Option<&str>,
        to: &Destination,
        on_progress: impl Fn(&PrefetchProgress),
    ) -> Result<PrefetchProgress> {
        let keys = keys.iter().map(|key| Ok((&key.in_full()?).into())).collect::<Result<_>>()?;
        let (request, on_progress) =
            (&v1::PrefetchRequest { keys, job: job.map(limits::job_name) }, &on_progress);
        let call = self.0.call(|mut grpc, _| async move {
            let on_nodes = |failure_domain| v1::PrefetchOnNodesRequest {
                entries: Some(request.clone()),
                failure_domain,
            };
            let progress = match to {
                Destination::ThisNode => grpc.prefetch(request.clone()).await,
                Destination::FailureDomain(name) => {
                    grpc.prefetch_on_nodes(on_nodes(Some(name.clone()))).await
                }
                Destination::Everywhere => grpc.prefetch_on_nodes(on_nodes(None)).await,
            };
            last_of(progress.map_err(too_old)?.into_inner(), on_progress).await
        });
        call.await?.ok_or_else(|| Error::unavailable("the node did not say how the prefetch ended"))
    }

    /// Tells of a run of the client's job.
    pub async fn report(&self, report: &v1::RunReport) -> Result<()> {
        self.0
            .unary(|mut grpc| async move { grpc.report_run(report.clone()).await })
            .await
            .map(drop)
    }
}

async fn last_of(
    mut messages: Streaming<PrefetchProgress>,
    on_each: impl Fn(&PrefetchProgress),
) -> Result<Option<PrefetchProgress>, Failure> {
    let mut last = None;
    while let Some(progress) = messages.message().await? {
        on_each(last.insert(progress));
    }
    Ok(last)
}
