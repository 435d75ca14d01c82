//! What a node does for its workers, whichever transport they came by.

mod activity;
mod fingerprints;
mod glance;
mod read;
mod receive;
mod status;
mod why;
mod write;

use std::time::Duration;

use tpucache_core::catalog::{Command, Outcome};
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::{Error, Key, RequestId, Result, limits};
use tpucache_proto::{request_id, required, v1};

pub use self::read::{InProcess, Opened, Parts};
pub use self::why::Caller;
use crate::node::{Node, new_request_id};
use crate::uplink::{Patience, Reply, unexpected};

/// Bounds a call even while leaders keep coming and going.
const ANSWER_WITHIN: Duration = Duration::from_secs(9);
const CONSULT_WITHIN: Duration = Duration::from_secs(1);

/// A request that brings no id is not going to be retried, so any will do.
pub fn id(given: &[u8]) -> Result<RequestId> {
    Ok(request_id(given)?.unwrap_or_else(new_request_id))
}

pub fn key(key: Option<v1::Key>) -> Result<Key> {
    required(key, "key")?.try_into()
}

impl Node {
    /// Asks the leader something that has one answer.
    async fn ask(&self, id: RequestId, ask: Ask, patience: Patience) -> Result<Reply> {
        in_time("the leader did not answer", self.uplink.ask(id, ask, patience)?.next()).await?
    }

    pub async fn query(&self, ask: Ask, patience: Patience) -> Result<Reply> {
        self.ask(new_request_id(), ask, patience).await
    }

    /// Asks something that a report for people can do without, and so waits for no election.
    pub async fn consult(&self, ask: Ask) -> Option<Answer> {
        let asked = async {
            let Reply { index, answer } =
                self.query(ask, Patience::UpTo(Duration::ZERO)).await.ok()?;
            drop(tokio::time::timeout(CONSULT_WITHIN / 2, self.replica.reach(index)).await);
            Some(answer)
        };
        tokio::time::timeout(CONSULT_WITHIN, asked).await.ok()?
    }

    async fn catch_up(&self, index: u64) -> Result<()> {
        in_time("the node's replica is behind, and did not catch up", self.replica.reach(index))
            .await
    }

    /// Waits until the replica reflects every write that has finished, on any node.
    async fn sync(&self, patience: Patience) -> Result<()> {
        self.catch_up(self.query(Ask::Sync, patience).await?.index).await
    }

    /// Commits a change, and returns its outcome and its place in the log.
    pub async fn change(
        &self,
        id: RequestId,
        command: Command,
        patience: Patience,
    ) -> Result<(Outcome, u64)> {
        let Reply { index, answer } = self.ask(id, Ask::Change(command), patience).await?;
        match answer {
            Answer::Changed(Outcome::Full) => Err(Error::ResourceExhausted(format!(
                "fingerprints and pinned entries fill the catalog to its limit of {} bytes",
                limits::CATALOG_BYTES
            ))),
            Answer::Changed(Outcome::Backlogged) => Err(Error::ResourceExhausted(
                "the object store is at its limit of removals to catch up on: see `tpucache status`".into(),
            )),
            Answer::Changed(outcome) => Ok((outcome, index)),
            other => Err(unexpected(&other)),
        }
    }
}

async fn in_time<T>(otherwise: &str, work: impl Future<Output = T>) -> Result<T> {
    let late = |_| Error::unavailable(format!("{otherwise} within {ANSWER_WITHIN:?}"));
    tokio::time::timeout(ANSWER_WITHIN, work).await.map_err(late)
}

/// The outcome that the catalog remembered is of another kind of call.
fn reused_id() -> Error {
    Error::invalid("the request id was used before, for another call")
}
