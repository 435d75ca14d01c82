//! The calls that ask why a key or a job missed.

use tpucache_core::{Result, limits};
use tpucache_proto::v1::why_request::About;
use tpucache_proto::v1::{self, WhyRequest};

use super::Client;
use crate::failure::too_old;
use crate::key::Key;

impl Client {
    /// The recent misses of a key on any node, and how the key stands now. The name of a
    /// function stands for all of its keys.
    pub async fn why_key(&self, key: &Key) -> Result<v1::WhyResponse> {
        self.why(About::Key((&key.in_full()?).into()), false).await
    }

    /// The same, with the lines in which the key's program differs from the nearest.
    pub async fn why_with_diff(&self, key: &Key) -> Result<v1::WhyResponse> {
        self.why(About::Key((&key.in_full()?).into()), true).await
    }

    /// The misses of a job's latest run on any node, and its workers that could not use the cache.
    pub async fn why_job(&self, job: &str) -> Result<v1::WhyResponse> {
        self.why(About::Job(limits::job_name(job)), false).await
    }

    async fn why(&self, about: About, diff: bool) -> Result<v1::WhyResponse> {
        let request = &WhyRequest { about: Some(about), diff };
        self.caller
            .unary(|mut grpc| async move { grpc.why(request.clone()).await.map_err(too_old) })
            .await
    }
}
