//! The cluster's fingerprint table.

use bytes::Bytes;
use tpucache_core::{Result, limits};
use tpucache_proto::v1::local_request::Call;
use tpucache_proto::v1::local_response::Answer;
use tpucache_proto::v1::{CountFingerprintsRequest, LookupFingerprintRequest};
use tpucache_proto::v1::{RegisterKeyRequest, RegisterValueRequest};

use crate::{Client, new_request_id};

/// A one-to-one map from keys to values, filled in two steps. Nothing in it ever changes.
#[derive(Clone, Copy)]
pub struct Fingerprints<'a>(&'a Client);

impl Client {
    pub fn fingerprints(&self) -> Fingerprints<'_> {
        Fingerprints(self)
    }
}

impl Fingerprints<'_> {
    /// The first key for an intermediate stays.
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
