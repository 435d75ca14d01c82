//! Removing, blocking and pinning entries. Each leaves a line in the log, with who did it.

use std::sync::Arc;
use std::time::Duration;

use tpucache_core::catalog::{Block, Command, Outcome};
use tpucache_core::node::link::Patience;
use tpucache_core::uplink::Ask;
use tpucache_core::{Error, Key, Locator, RequestId, Result, limits};
use tpucache_proto::v1::remove_request::Which;
use tpucache_proto::v1::{BlockInfo, BlockRequest, PinRequest, RemoveRequest, UnblockRequest};
use tpucache_proto::{digest, required};

use super::request::{Caller, reused_id};
use crate::inventory::Inventory;
use crate::replica::Replica;
use crate::seams::clock::now;
use crate::seams::threads::blocking;
use crate::uplink::Uplink;

#[derive(Clone)]
pub struct Removals {
    pub(crate) replica: Arc<Replica>,
    pub(crate) uplink: Arc<Uplink>,
    pub(crate) inventory: Arc<Inventory>,
    pub(crate) has_bucket: bool,
}

impl Removals {
    /// Returns how many entries went.
    pub async fn remove(&self, by: &Caller, request: RemoveRequest) -> Result<u64> {
        let (id, patience) = (by.id(&request.request_id)?, Patience::new(request.impatient));
        match required(request.which, "key or prefix")? {
            Which::Key(key) => {
                let key = by.key(Some(key))?;
                self.restore(&key, patience).await?;
                let removal = self.commit(id, Command::Remove(key.clone()), patience);
                let entries = removal.await.inspect_err(|it| in_doubt(by, "a removal", it))?;
                if entries > 0 {
                    tracing::info!(key = key.to_string(), by = by.to_string(), "removed an entry");
                }
                Ok(entries)
            }
            Which::Prefix(prefix) => {
                limits::KEY.check(prefix.len() as u64)?;
                let command = Command::RemovePrefix(by.team().own(prefix.clone()));
                let removal = self.commit(id, command, patience);
                let entries = removal.await.inspect_err(|it| in_doubt(by, "a removal", it))?;
                tracing::info!(prefix, entries, by = by.to_string(), "removed a prefix");
                Ok(entries)
            }
        }
    }

    /// Returns how many entries went.
    pub async fn block(&self, by: &Caller, request: BlockRequest) -> Result<u64> {
        let (id, key, reason) = (by.id(&request.request_id)?, by.key(request.key)?, request.reason);
        limits::REASON.check_nonempty(reason.trim().len() as u64)?;
        limits::REASON.check(reason.len() as u64)?;
        let content = match digest(&request.content)? {
            Some(content) => content,
            None => {
                for place in by.grant.places(&key) {
                    self.restore(&place, Patience::Normal).await?;
                }
                self.uplink.sync(Patience::Normal).await?;
                let (catalog, locator) = (self.replica.read(), Locator::Key(key.clone()));
                let latest = || catalog.blocks().of_key(&key).max_by_key(|block| block.at);
                let found = by.grant.find(&catalog, &locator).map(|entry| entry.content());
                found.or_else(|| Some(latest()?.content)).ok_or_else(|| locator.not_found())?
            }
        };
        let block = Arc::new(Block { key, content, reason, by: by.to_string(), at: now() });
        let blocking = self.commit(id, Command::Block(block.clone()), Patience::Normal);
        let entries = blocking.await.inspect_err(|it| in_doubt(by, "a block", it))?;
        let Block { key, reason, by, .. } = &*block;
        tracing::info!(key = key.to_string(), %content, reason, entries, by, "blocked");
        Ok(entries)
    }

    /// Returns how many blocks the key had.
    pub async fn unblock(&self, by: &Caller, request: UnblockRequest) -> Result<u64> {
        let (id, key) = (by.id(&request.request_id)?, by.key(request.key)?);
        self.uplink.sync(Patience::Normal).await?;
        let ids = self.replica.read().blocks().of_key(&key).map(|block| block.id()).collect();
        let blocks = self.commit(id, Command::Unblock(ids), Patience::Normal).await?;
        if blocks > 0 {
            tracing::info!(key = key.to_string(), blocks, by = by.to_string(), "unblocked");
        }
        Ok(blocks)
    }

    /// The blocks on these bytes, or else all that the caller may see.
    pub async fn blocks(&self, caller: &Caller, content: &[u8]) -> Result<Vec<BlockInfo>> {
        let (grant, describe) = (&caller.grant, |block: &Arc<Block>| BlockInfo::from(&**block));
        if let Some(content) = digest(content)? {
            let catalog = self.replica.read();
            let found = grant.sources().filter_map(|team| catalog.blocks().get(team.own(content)));
            return Ok(found.map(describe).collect());
        }
        drop(self.uplink.sync(Patience::UpTo(Duration::from_secs(2))).await);
        Ok(self.replica.read().blocks().within(grant.scope).map(describe).collect())
    }

    /// Returns whether the key has an entry.
    pub async fn pin(&self, by: &Caller, request: PinRequest) -> Result<bool> {
        let (id, key, pinned) = (by.id(&request.request_id)?, by.key(request.key)?, request.pinned);
        self.restore(&key, Patience::Normal).await?;
        let command = Command::Pin { key: key.clone(), pinned };
        let pinning = self.uplink.change(id, command, Patience::Normal);
        let (Outcome::Pinned(found), index) =
            pinning.await.inspect_err(|it| in_doubt(by, "a change of a pin", it))?
        else {
            return Err(reused_id());
        };
        if found {
            let done = if pinned { "pinned" } else { "unpinned" };
            tracing::info!(key = key.to_string(), by = by.to_string(), "{done} an entry");
        }
        self.uplink.catch_up(index).await.map(|()| found)
    }

    /// Runs a command that removes, and returns how many things went. This node serves none again.
    pub async fn commit(&self, id: RequestId, command: Command, patience: Patience) -> Result<u64> {
        let (Outcome::Removed(count), index) = self.uplink.change(id, command, patience).await?
        else {
            return Err(reused_id());
        };
        self.uplink.catch_up(index).await?;
        let inventory = self.inventory.clone();
        blocking(move || inventory.sweep()).await;
        Ok(count)
    }

    /// Brings the key's entry into the catalog, if only the bucket has it.
    async fn restore(&self, key: &Key, patience: Patience) -> Result<()> {
        if self.has_bucket {
            self.uplink.query(Ask::Resolve(Locator::Key(key.clone())), patience).await?;
        }
        Ok(())
    }
}

/// A change that got no answer may have been made all the same.
fn in_doubt(by: &Caller, what: &str, error: &Error) {
    if let Error::Unavailable(why) = error {
        tracing::info!(by = by.to_string(), why, "{what} was asked for, and may have been made");
    }
}
