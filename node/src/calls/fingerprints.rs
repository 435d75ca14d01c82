//! The fingerprint table. Pairs never change, so only a miss and the count need the leader.

use std::time::Duration;

use bytes::Bytes;
use tpucache_core::catalog::{Chore, Command, Outcome};
use tpucache_core::{Error, RequestId, Result, limits};

use super::reused_id;
use crate::node::Node;
use crate::uplink::Patience;

const LOADED_WITHIN: Duration = Duration::from_secs(5);

impl Node {
    pub async fn register_key(&self, id: RequestId, key: u64, intermediate: u64) -> Result<()> {
        match self.register(id, Command::RegisterKey { key, intermediate }).await? {
            Outcome::Done => Ok(()),
            _ => Err(reused_id()),
        }
    }

    pub async fn register_value(
        &self,
        id: RequestId,
        intermediate: u64,
        value: &[u8],
    ) -> Result<bool> {
        limits::FINGERPRINT_VALUE.check(value.len() as u64)?;
        let command = Command::RegisterValue { intermediate, value: Bytes::copy_from_slice(value) };
        match self.register(id, command).await? {
            Outcome::Registered(registered) => Ok(registered),
            _ => Err(reused_id()),
        }
    }

    pub fn known_fingerprint(&self, key: u64) -> Option<Bytes> {
        self.replica.read().fingerprints().lookup(key).cloned()
    }

    pub async fn lookup_fingerprint(&self, key: u64) -> Result<Option<Bytes>> {
        if self.known_fingerprint(key).is_none() {
            self.sync_fingerprints().await?;
        }
        Ok(self.known_fingerprint(key))
    }

    pub async fn count_fingerprints(&self) -> Result<u64> {
        self.sync_fingerprints().await?;
        Ok(self.replica.read().fingerprints().count() as u64)
    }

    async fn register(&self, id: RequestId, command: Command) -> Result<Outcome> {
        for _ in 0..2 {
            match self.change(id, command.clone(), Patience::Normal).await? {
                (Outcome::Loading, _) => self.sync_fingerprints().await?,
                (outcome, _) => return Ok(outcome),
            }
        }
        Err(still_loading())
    }

    /// Waits until the replica has every pair that was ever registered, the bucket's included.
    async fn sync_fingerprints(&self) -> Result<()> {
        self.sync(Patience::Normal).await?;
        let loaded = self.replica.wait_for(|catalog| !catalog.backlog().has(&Chore::Load));
        tokio::time::timeout(LOADED_WITHIN, loaded).await.map_err(|_| still_loading())
    }
}

fn still_loading() -> Error {
    Error::unavailable(
        "the cluster has yet to read its fingerprints from the object store: see `tpucache status`",
    )
}
