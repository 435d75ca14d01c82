//! The calls about the cluster as a whole: its state, its bucket, its epochs and its upgrades.

use tpucache_core::{Epoch, NodeId, Result};
use tpucache_proto::v1::{self, ActivityRequest, RecoverRequest, StatusRequest};

use super::Client;
use crate::failure::too_old;

impl Client {
    /// The biggest and the most used entries, the compiles under way, and the latest misses.
    pub async fn activity(&self) -> Result<v1::ActivityResponse> {
        self.caller
            .unary(
                |mut grpc| async move { grpc.activity(ActivityRequest {}).await.map_err(too_old) },
            )
            .await
    }

    pub async fn status(&self) -> Result<v1::StatusResponse> {
        self.status_as(StatusRequest::default()).await
    }

    /// It takes longer, to count the latest runs and, without a leader, to find the missing voters.
    pub async fn status_for_people(&self) -> Result<v1::StatusResponse> {
        self.status_as(StatusRequest { for_people: true }).await
    }

    async fn status_as(&self, request: StatusRequest) -> Result<v1::StatusResponse> {
        self.caller.unary(|mut grpc| async move { grpc.status(request).await }).await
    }

    /// Waits for the object store while it makes progress, and says what it lacks.
    pub async fn flush(&self, request: v1::FlushRequest) -> Result<v1::FlushResponse> {
        self.caller
            .unary(|mut grpc| async move { grpc.flush(request).await.map_err(too_old) })
            .await
    }

    /// Starts a new epoch from the node, after the quorum is lost for good.
    pub async fn recover(&self, dry_run: bool) -> Result<v1::RecoverResponse> {
        self.caller
            .unary(|mut grpc| async move {
                grpc.recover(RecoverRequest { dry_run, ..Default::default() }).await
            })
            .await
    }

    /// Ends the trial of a newer protocol, and returns the version that the cluster is committed to.
    pub async fn commit_upgrade(&self) -> Result<u32> {
        let request = v1::CommitUpgradeRequest {};
        Ok(self
            .caller
            .unary(|mut grpc| async move { grpc.commit_upgrade(request).await })
            .await?
            .protocol)
    }

    /// Has `node`, and no other, start exactly `epoch`. A repeat does nothing.
    pub async fn begin_epoch(&self, node: NodeId, epoch: Epoch) -> Result<v1::RecoverResponse> {
        let request =
            RecoverRequest { dry_run: false, node_id: Some(node.0), epoch: Some(epoch.into()) };
        self.caller.unary(|mut grpc| async move { grpc.recover(request).await }).await
    }
}
