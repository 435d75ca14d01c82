//! The fingerprint table. Pairs never change, so only a miss and the count need the leader.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tpucache_core::catalog::{Chore, Command, FingerprintRow, Outcome};
use tpucache_core::node::link::Patience;
use tpucache_core::{Error, InTeam, RequestId, Result, Scope, Team, limits};
use tpucache_proto::v1::FingerprintInfo;

use super::request::reused_id;
use crate::replica::Replica;
use crate::uplink::Uplink;

const LOADED_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Fingerprints {
    pub(crate) replica: Arc<Replica>,
    pub(crate) uplink: Arc<Uplink>,
}

impl Fingerprints {
    pub async fn register_key(
        &self,
        id: RequestId,
        key: u64,
        intermediate: InTeam<u64>,
    ) -> Result<()> {
        match self.register(id, Command::RegisterKey { key, intermediate }).await? {
            Outcome::Done => Ok(()),
            _ => Err(reused_id()),
        }
    }

    pub async fn register_value(
        &self,
        id: RequestId,
        intermediate: InTeam<u64>,
        value: &[u8],
    ) -> Result<bool> {
        limits::FINGERPRINT_VALUE.check(value.len() as u64)?;
        let command = Command::RegisterValue { intermediate, value: Bytes::copy_from_slice(value) };
        match self.register(id, command).await? {
            Outcome::Registered(registered) => Ok(registered),
            _ => Err(reused_id()),
        }
    }

    pub fn known(&self, key: InTeam<u64>) -> Option<Bytes> {
        self.replica.read().fingerprints().lookup(key).cloned()
    }

    pub async fn lookup(&self, key: InTeam<u64>) -> Result<Option<Bytes>> {
        if self.known(key).is_none() {
            self.catch_up().await?;
        }
        Ok(self.known(key))
    }

    pub async fn count(&self, team: Team) -> Result<u64> {
        self.catch_up().await?;
        Ok(self.replica.read().fingerprints().count(Scope::Team(team)) as u64)
    }

    pub async fn list(&self, scope: Scope) -> Result<Vec<FingerprintInfo>> {
        self.catch_up().await?;
        let catalog = self.replica.read();
        let table = catalog.fingerprints();
        let describe = |row| {
            let FingerprintRow::Key { key, intermediate: InTeam { team, name } } = row else {
                return None;
            };
            let value = table.lookup(team.own(key)).cloned();
            Some(FingerprintInfo { key, intermediate: name, value, team: team.to_string() })
        };
        Ok(table.rows(scope).filter_map(describe).collect())
    }

    async fn register(&self, id: RequestId, command: Command) -> Result<Outcome> {
        for _ in 0..2 {
            match self.uplink.change(id, command.clone(), Patience::Normal).await? {
                (Outcome::Loading, _) => self.catch_up().await?,
                (outcome, _) => return Ok(outcome),
            }
        }
        Err(still_loading())
    }

    /// Waits until the replica has every pair that was ever registered, the bucket's included.
    async fn catch_up(&self) -> Result<()> {
        self.uplink.sync(Patience::Normal).await?;
        let loaded = self.replica.wait_for(|catalog| !catalog.backlog().has(&Chore::Load));
        tokio::time::timeout(LOADED_WITHIN, loaded).await.map_err(|_| still_loading())
    }
}

fn still_loading() -> Error {
    Error::unavailable(
        "the cluster has yet to read its fingerprints from the object store: see `tpucache status`",
    )
}
