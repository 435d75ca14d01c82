//! The fingerprint table. Pairs never change, so only a miss and the count need the leader.

use bytes::Bytes;
use tpucache_core::catalog::{Command, Outcome};
use tpucache_core::{RequestId, Result, limits};

use super::reused_id;
use crate::node::Node;
use crate::uplink::Patience;

impl Node {
    pub async fn register_key(&self, id: RequestId, key: u64, intermediate: u64) -> Result<()> {
        match self.change(id, Command::RegisterKey { key, intermediate }, Patience::Normal).await? {
            (Outcome::Done, _) => Ok(()),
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
        match self.change(id, command, Patience::Normal).await? {
            (Outcome::Registered(registered), _) => Ok(registered),
            _ => Err(reused_id()),
        }
    }

    pub fn known_fingerprint(&self, key: u64) -> Option<Bytes> {
        self.replica.read().fingerprints().lookup(key).cloned()
    }

    pub async fn lookup_fingerprint(&self, key: u64) -> Result<Option<Bytes>> {
        if self.known_fingerprint(key).is_none() {
            self.sync(Patience::Normal).await?;
        }
        Ok(self.known_fingerprint(key))
    }

    pub async fn count_fingerprints(&self) -> Result<u64> {
        self.sync(Patience::Normal).await?;
        Ok(self.replica.read().fingerprints().count() as u64)
    }
}
