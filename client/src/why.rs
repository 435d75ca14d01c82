//! Misses: foreseeing them, telling the cache of them, and asking it why they happened.

use tonic::{Code, Status};
use tpucache_core::{Error, Result, limits};
use tpucache_proto::status;
use tpucache_proto::v1::local_request::Call;
use tpucache_proto::v1::local_response::Answer;
use tpucache_proto::v1::why_request::About;
use tpucache_proto::v1::{self, ReportMissesRequest, WhyRequest};

use crate::{Client, Key};

impl Client {
    /// The recent misses of a key on any node, and how the key stands now. The name of a
    /// function stands for all of its keys.
    pub async fn why_key(&self, key: &Key) -> Result<v1::WhyResponse> {
        self.why(About::Key((&key.in_full()?).into())).await
    }

    /// The recent misses of a job on any node, and its workers that could not use the cache.
    pub async fn why_job(&self, job: &str) -> Result<v1::WhyResponse> {
        self.why(About::Job(limits::job_name(job))).await
    }

    /// For a worker that looks up by an [`uncounted`](Client::uncounted) client, because it knows
    /// more of its misses than the node can see. Returns each with its reasons.
    pub async fn report_misses(&self, reports: Vec<v1::MissReport>) -> Result<Vec<v1::Miss>> {
        let request = &ReportMissesRequest { reports };
        let call = self.unary(|mut grpc| async move {
            grpc.report_misses(request.clone()).await.map_err(too_old)
        });
        Ok(call.await?.misses)
    }

    /// What the node's own copy of the catalog says, which may be moments behind.
    pub async fn glance(&self, request: v1::GlanceRequest) -> Result<v1::GlanceResponse> {
        if let Some((Answer::Glanced(seen), _)) =
            self.ask_nearby(Call::Glance(request.clone())).await
        {
            return Ok(seen);
        }
        let request = &request;
        let call = self
            .unary(|mut grpc| async move { grpc.glance(request.clone()).await.map_err(too_old) });
        match Box::pin(call).await {
            // An older node cannot rule an entry out.
            Err(Error::FailedPrecondition(_)) => {
                Ok(v1::GlanceResponse { listed: true, values: Vec::new() })
            }
            seen => seen,
        }
    }

    async fn why(&self, about: About) -> Result<v1::WhyResponse> {
        let request = &WhyRequest { about: Some(about) };
        self.unary(|mut grpc| async move { grpc.why(request.clone()).await.map_err(too_old) }).await
    }
}

/// A node that lacks a call has answered all the same, and must not be passed over as dead.
pub(crate) fn too_old(status: Status) -> Status {
    match status.code() {
        Code::Unimplemented => status::encode(Error::FailedPrecondition(
            "the node is too old for this call: upgrade it".into(),
        )),
        _ => status,
    }
}
