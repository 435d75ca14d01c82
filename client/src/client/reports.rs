//! The calls by which a worker tells its node what only it can know: its troubles and its misses.

use tpucache_core::{Result, limits};
use tpucache_proto::v1::{self, ReportMissesRequest, ReportRequest};

use super::Client;
use crate::failure::too_old;

impl Client {
    /// Tells the node why this worker cannot use the cache.
    pub async fn report(&self, problem: &str) -> Result<()> {
        self.report_as(problem, ReportRequest::default()).await
    }

    /// Tells the node why this worker can do no more than get and put.
    pub async fn report_limited(&self, problem: &str) -> Result<()> {
        self.report_as(problem, ReportRequest { limited: true, ..Default::default() }).await
    }

    pub(crate) async fn report_turned_off(&self, by: &str) -> Result<()> {
        self.report_as(by, ReportRequest { deliberate: true, ..Default::default() }).await
    }

    async fn report_as(&self, problem: &str, kind: ReportRequest) -> Result<()> {
        let request = &ReportRequest {
            worker: self.caller.worker(),
            problem: limits::abridge(problem),
            ..kind
        };
        self.caller
            .unary(|mut grpc| async move { grpc.report(request.clone()).await })
            .await
            .map(drop)
    }

    /// Reports misses, and returns each with its reasons. A worker that knows more of its misses
    /// than the node can see looks up by an [`uncounted`](Client::uncounted) client, and calls this.
    pub async fn report_misses(&self, reports: Vec<v1::MissReport>) -> Result<Vec<v1::Miss>> {
        let request = &ReportMissesRequest { reports };
        let call = self.caller.unary(|mut grpc| async move {
            grpc.report_misses(request.clone()).await.map_err(too_old)
        });
        Ok(call.await?.misses)
    }
}
