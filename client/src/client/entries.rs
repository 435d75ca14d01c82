//! The calls about entries apart from their programs: to list, describe, pin and remove them.

use futures::TryStreamExt;
use tpucache_core::{Error, Result, limits};
use tpucache_proto::v1::local_request::Call;
use tpucache_proto::v1::local_response::Answer;
use tpucache_proto::v1::remove_request::Which;
use tpucache_proto::v1::{self, DescribeRequest, ListRequest, PinRequest, RemoveRequest};

use super::Client;
use crate::caller::Caller;
use crate::failure::{found, too_old};
use crate::key::Key;
use crate::request_id::new_request_id;

impl Client {
    /// Returns whether there was an entry.
    pub async fn remove(&self, key: &Key) -> Result<bool> {
        let remove = async |caller: Caller, name: tpucache_core::Key| {
            Ok((remove_which(&caller, Which::Key((&name).into())).await? > 0).then_some(()))
        };
        Ok(self.shared.sessions.by_either_name(&self.caller, key, remove).await?.is_some())
    }

    /// Removes every entry whose key starts with `prefix`, and returns how many there were.
    pub async fn remove_prefix(&self, prefix: &str) -> Result<u64> {
        limits::KEY.check(prefix.len() as u64)?;
        remove_which(&self.caller, Which::Prefix(prefix.into())).await
    }

    /// Keeps the key's entry from being evicted or expiring. Returns whether there is one.
    pub async fn pin(&self, key: &Key) -> Result<bool> {
        self.set_pinned(key, true).await
    }

    /// Returns whether the key has an entry.
    pub async fn unpin(&self, key: &Key) -> Result<bool> {
        self.set_pinned(key, false).await
    }

    async fn set_pinned(&self, key: &Key, pinned: bool) -> Result<bool> {
        let pin = async |caller: Caller, name: tpucache_core::Key| {
            let request =
                &PinRequest { key: Some((&name).into()), pinned, request_id: new_request_id() };
            let response = caller.unary(|mut grpc| async move { grpc.pin(request.clone()).await });
            Ok(response.await?.found.then_some(()))
        };
        Ok(self.shared.sessions.by_either_name(&self.caller, key, pin).await?.is_some())
    }

    /// The key's entry, as the leader knows it.
    pub async fn describe(&self, key: &Key) -> Result<Option<v1::EntryInfo>> {
        let describe = async |caller: Caller, name: tpucache_core::Key| {
            let request =
                &DescribeRequest { key: Some((&name).into()), impatient: caller.impatient };
            found(
                caller.unary(|mut grpc| async move { grpc.describe(request.clone()).await }).await,
            )
        };
        self.shared.sessions.by_either_name(&self.caller, key, describe).await
    }

    /// The entries whose keys start with `prefix`, in key order.
    pub async fn list(&self, prefix: &str) -> Result<Vec<v1::EntryInfo>> {
        self.list_as(prefix, true).await
    }

    /// The same, but for an admin who has named no team, those of all teams.
    pub async fn list_all_teams(&self, prefix: &str) -> Result<Vec<v1::EntryInfo>> {
        self.list_as(prefix, false).await
    }

    async fn list_as(&self, prefix: &str, one_team: bool) -> Result<Vec<v1::EntryInfo>> {
        limits::KEY.check(prefix.len() as u64)?;
        let list = self.caller.call(|mut grpc, _| async move {
            Ok(grpc
                .list(ListRequest { prefix: prefix.into(), one_team })
                .await?
                .into_inner()
                .try_collect()
                .await?)
        });
        Ok(list.await?)
    }

    /// Looks keys up in the node's own copy of the catalog, which may be moments behind the leader.
    pub async fn glance(&self, request: v1::GlanceRequest) -> Result<v1::GlanceResponse> {
        if let Some((Answer::Glanced(seen), _)) =
            self.caller.ask_nearby(Call::Glance(request.clone())).await
        {
            return Ok(seen);
        }
        let request = &request;
        let call = self
            .caller
            .unary(|mut grpc| async move { grpc.glance(request.clone()).await.map_err(too_old) });
        match Box::pin(call).await {
            // An older node cannot rule an entry out.
            Err(Error::FailedPrecondition(_)) => {
                Ok(v1::GlanceResponse { listed: true, ..Default::default() })
            }
            seen => seen,
        }
    }
}

async fn remove_which(caller: &Caller, which: Which) -> Result<u64> {
    let request = &RemoveRequest {
        which: Some(which),
        request_id: new_request_id(),
        impatient: caller.impatient,
    };
    Ok(caller.unary(|mut grpc| async move { grpc.remove(request.clone()).await }).await?.removed)
}
