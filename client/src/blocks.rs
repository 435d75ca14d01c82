//! The calls about blocks: bytes that the cache refuses.

use bytes::Bytes;
use futures::TryStreamExt;
use tpucache_core::{Digest, Result};
use tpucache_proto::v1::{BlockInfo, BlockRequest, ListBlocksRequest, UnblockRequest};

use crate::caller::Caller;
use crate::failure::too_old;
use crate::key::Key;
use crate::request_id::new_request_id;

pub struct Blocks<'a>(pub(crate) &'a Caller);

impl Blocks<'_> {
    /// Blocks these bytes, or by default those of the key's entry. Returns how many entries went.
    pub async fn add(&self, key: &Key, content: Option<Digest>, reason: &str) -> Result<u64> {
        let request = &BlockRequest {
            key: Some((&key.in_full()?).into()),
            reason: reason.into(),
            content: as_field(content),
            request_id: new_request_id(),
        };
        let call = self
            .0
            .unary(|mut grpc| async move { grpc.block(request.clone()).await.map_err(too_old) });
        Ok(call.await?.removed)
    }

    /// Returns how many blocks the key had.
    pub async fn lift(&self, key: &Key) -> Result<u64> {
        let request =
            &UnblockRequest { key: Some((&key.in_full()?).into()), request_id: new_request_id() };
        let call = self
            .0
            .unary(|mut grpc| async move { grpc.unblock(request.clone()).await.map_err(too_old) });
        Ok(call.await?.lifted)
    }

    /// Those on these bytes, or else all.
    pub async fn list(&self, content: Option<Digest>) -> Result<Vec<BlockInfo>> {
        let list = self.0.call(|mut grpc, _| async move {
            let request = ListBlocksRequest { content: as_field(content) };
            Ok(grpc.list_blocks(request).await.map_err(too_old)?.into_inner().try_collect().await?)
        });
        Ok(list.await?)
    }
}

fn as_field(content: Option<Digest>) -> Bytes {
    content.map(|digest| Bytes::copy_from_slice(&digest.0)).unwrap_or_default()
}
