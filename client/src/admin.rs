//! Calls for people and tools: listing, status, reports and recovery.

use futures::TryStreamExt;
use tpucache_core::{Epoch, NodeId, Result, limits};
use tpucache_proto::v1::{self, ActivityRequest, ListRequest};
use tpucache_proto::v1::{RecoverRequest, ReportRequest, StatusRequest};

use crate::Client;
use crate::why::too_old;

impl Client {
    /// The entries whose keys start with `prefix`, in key order.
    pub async fn list(&self, prefix: &str) -> Result<Vec<v1::EntryInfo>> {
        limits::KEY.check(prefix.len() as u64)?;
        let list = self.call(|mut grpc, _| async move {
            Ok(grpc
                .list(ListRequest { prefix: prefix.into() })
                .await?
                .into_inner()
                .try_collect()
                .await?)
        });
        Ok(list.await?)
    }

    /// The biggest and the most used entries, the compiles under way, and the latest misses.
    pub async fn activity(&self) -> Result<v1::ActivityResponse> {
        self.unary(
            |mut grpc| async move { grpc.activity(ActivityRequest {}).await.map_err(too_old) },
        )
        .await
    }

    pub async fn status(&self) -> Result<v1::StatusResponse> {
        self.unary(|mut grpc| async move { grpc.status(StatusRequest {}).await }).await
    }

    /// Tells the node why this worker cannot use the cache.
    pub async fn report(&self, problem: &str) -> Result<()> {
        self.report_as(problem, false).await
    }

    pub(crate) async fn report_as(&self, problem: &str, deliberate: bool) -> Result<()> {
        let request =
            &ReportRequest { worker: self.worker(), problem: limits::abridge(problem), deliberate };
        self.unary(|mut grpc| async move { grpc.report(request.clone()).await }).await.map(drop)
    }

    /// Starts a new epoch from the node, after the quorum is lost for good.
    pub async fn recover(&self, dry_run: bool) -> Result<v1::RecoverResponse> {
        self.unary(|mut grpc| async move {
            grpc.recover(RecoverRequest { dry_run, ..Default::default() }).await
        })
        .await
    }

    /// Has `node`, and no other, start exactly `epoch`. A repeat does nothing.
    pub async fn begin_epoch(&self, node: NodeId, epoch: Epoch) -> Result<v1::RecoverResponse> {
        let request =
            RecoverRequest { dry_run: false, node_id: Some(node.0), epoch: Some(epoch.into()) };
        self.unary(|mut grpc| async move { grpc.recover(request).await }).await
    }
}
