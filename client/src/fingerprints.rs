//! The cluster's fingerprint table.

use bytes::Bytes;
use futures::TryStreamExt;
use tpucache_core::{Result, limits};
use tpucache_proto::v1::local_request::Call;
use tpucache_proto::v1::local_response::Answer;
use tpucache_proto::v1::{CountFingerprintsRequest, LookupFingerprintRequest};
use tpucache_proto::v1::{FingerprintInfo, ListFingerprintsRequest};
use tpucache_proto::v1::{RegisterKeyRequest, RegisterValueRequest};

use crate::caller::Caller;
use crate::failure::too_old;
use crate::request_id::new_request_id;

/// A one-to-one map from keys to values, filled in two steps. Nothing in it ever changes.
#[derive(Clone, Copy)]
pub struct Fingerprints<'a>(pub(crate) &'a Caller);

impl Fingerprints<'_> {
    /// Every key that has been registered, in no order.
    pub async fn list(&self) -> Result<Vec<FingerprintInfo>> {
        let list = self.0.call(|mut grpc, _| async move {
            let rows = grpc.list_fingerprints(ListFingerprintsRequest {}).await.map_err(too_old)?;
            Ok(rows.into_inner().try_collect().await?)
        });
        Ok(list.await?)
    }

    /// Links a key to an intermediate. If the intermediate has a key already, that one stays.
    pub async fn register_key(self, key: u64, intermediate: u64) -> Result<()> {
        let request = &RegisterKeyRequest { key, intermediate, request_id: new_request_id() };
        if self.0.ask_nearby(Call::RegisterKey(request.clone())).await.is_some() {
            return Ok(());
        }
        self.0
            .unary(|mut grpc| async move { grpc.register_key(request.clone()).await })
            .await
            .map(drop)
    }

    /// True if the intermediate is known, and neither its key nor the value was in a pair yet.
    pub async fn register_value(self, intermediate: u64, value: Bytes) -> Result<bool> {
        limits::FINGERPRINT_VALUE.check(value.len() as u64)?;
        let request = &RegisterValueRequest { intermediate, value, request_id: new_request_id() };
        if let Some((Answer::Registered(registered), _)) =
            self.0.ask_nearby(Call::RegisterValue(request.clone())).await
        {
            return Ok(registered);
        }
        Ok(self
            .0
            .unary(|mut grpc| async move { grpc.register_value(request.clone()).await })
            .await?
            .registered)
    }

    /// A miss reflects every finished write, on any node.
    pub async fn lookup(self, key: u64) -> Result<Option<Bytes>> {
        if let Some((Answer::Fingerprint(value), _)) =
            self.0.ask_nearby(Call::LookupFingerprint(key)).await
        {
            return Ok(Some(value));
        }
        let confirm = self.0.unary(|mut grpc| async move {
            grpc.lookup_fingerprint(LookupFingerprintRequest { key }).await
        });
        Ok(Box::pin(confirm).await?.value)
    }

    /// The number of complete pairs.
    pub async fn count(self) -> Result<u64> {
        Ok(
            self.0
                .unary(|mut grpc| async move {
                    grpc.count_fingerprints(CountFingerprintsRequest {}).await
                })
                .await?
                .count,
        )
    }
}
