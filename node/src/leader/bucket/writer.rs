//! What all of the leader's work for the bucket shares.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::{OnceCell, RwLock};
use tokio::time::Instant;
use tpucache_core::catalog::{BucketCommand, Chore, Command, Serial};
use tpucache_core::interest::Interest;
use tpucache_core::{Key, Uid};

use crate::bucket::Bucket;
use crate::leader::tenure::Tenure;
use crate::replica::Replica;
use crate::uplink::Uplink;

pub struct Writer<'a> {
    pub(super) bucket: &'a Bucket,
    pub(super) tenure: &'a Tenure,
    pub(super) replica: &'a Arc<Replica>,
    pub(super) uplink: &'a Uplink,
    /// What this cluster writes into the bucket of itself.
    pub(super) interest: Interest,
    /// Shared from the reading of a record to its commit. A tombstone is cleared only between
    /// those, or a record that was read just before its deletion would come back.
    pub(super) reading: RwLock<()>,
    pub(super) has_read_blocks: OnceCell<()>,
}

/// How a lane's turn has ended.
pub(super) enum Headway {
    Made,
    /// What is left has to wait for something else, such as a blob's holder.
    Blocked,
    NothingToDo,
    DoneUntil(Instant),
}

impl<'a> Writer<'a> {
    pub fn new(
        bucket: &'a Bucket,
        tenure: &'a Tenure,
        replica: &'a Arc<Replica>,
        uplink: &'a Uplink,
        interest: Interest,
    ) -> Writer<'a> {
        let (reading, has_read_blocks) = Default::default();
        Writer { bucket, tenure, replica, uplink, interest, reading, has_read_blocks }
    }

    /// Returns once the replica has the change.
    pub(super) async fn commit(&self, command: BucketCommand) -> Result<()> {
        Ok(self.uplink.commit(Command::Bucket(command)).await.map(drop)?)
    }

    pub(super) async fn finish(&self, chores: Vec<(Chore, Serial)>) -> Result<()> {
        let _between_reads = self.reading.write().await;
        self.commit(BucketCommand::Followed(chores)).await
    }

    /// Removes the entry here too if another cluster has removed it, and returns whether one has.
    pub(super) async fn follow_removal(&self, name: &Key, uid: Uid) -> Result<bool> {
        let was_removed =
            self.bucket.was_removed(name).await.context("cannot look for a removal")?;
        let is_still_listed = {
            let catalog = self.replica.read();
            let listed = catalog.entries().named(name).is_some_and(|it| it.entry.uid == uid);
            listed && !catalog.backlog().supersedes(name)
        };
        if was_removed && is_still_listed {
            self.uplink.commit(Command::Remove(name.clone())).await?;
        }
        Ok(was_removed)
    }
}
