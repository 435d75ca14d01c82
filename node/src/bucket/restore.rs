//! Reads entries back into the catalog: all that it lacks, or one that a worker has missed.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use tpucache_core::Key;
use tpucache_core::catalog::{BucketCommand, Chore};

use super::clerk::{Clerk, Headway};
use super::{AT_ONCE, records};
use crate::node::blocking;

/// Records in one change to the catalog.
const BATCH: usize = 128;
const BATCH_BYTES: u64 = 1 << 20;
/// Past this, the bucket counts as down.
const RECALL_WITHIN: Duration = Duration::from_secs(5);

impl Clerk<'_> {
    pub(super) async fn survey(&self) -> Result<Headway> {
        let surveys: Vec<_> = {
            let catalog = self.node.replica.read();
            catalog.backlog().surveys().map(|(chore, serial)| (chore.clone(), serial)).collect()
        };
        if surveys.is_empty() {
            return Ok(Headway::NothingToDo);
        }
        let mut listing = self.bucket.list(records::FOLDER);
        let (known, mut batch, mut bytes) = (self.known_records().await, Vec::new(), 0);
        while let Some(object) = listing.try_next().await.context("cannot list the entries")? {
            if !known.contains(&object.location) {
                batch.push(object.location);
                bytes += object.size;
            }
            if batch.len() >= BATCH || bytes >= BATCH_BYTES {
                self.restore(std::mem::take(&mut batch), false).await?;
                bytes = 0;
            }
        }
        self.restore(batch, false).await?;
        self.finish(surveys).await.map(|()| Headway::Made)
    }

    pub(super) async fn recall(&self, key: Key) {
        let paths = key.names().map(|name| records::path(&name)).collect();
        let result = match tokio::time::timeout(RECALL_WITHIN, self.restore(paths, true)).await {
            Ok(restored) => restored.map_err(|error| format!("{error:#}")),
            Err(_) => Err(format!("it did not answer within {RECALL_WITHIN:?}")),
        };
        self.tenure.step(|leader, step| leader.recalled(key, result, step));
    }

    async fn restore(&self, paths: Vec<Path>, wanted: bool) -> Result<()> {
        let _until_committed = self.reading.read().await;
        let read = |path| async move { self.bucket.record(&path).await };
        let found = stream::iter(paths).map(read).buffered(AT_ONCE).try_collect::<Vec<_>>();
        let listings =
            Vec::from_iter(found.await.context("cannot read an entry")?.into_iter().flatten());
        if listings.is_empty() {
            return Ok(());
        }
        self.commit(BucketCommand::Restore { listings, wanted }).await
    }

    /// The records that the catalog has, or is about to write or to delete.
    async fn known_records(&self) -> HashSet<Path> {
        let replica = self.node.replica.clone();
        blocking(move || {
            let names: Vec<Key> = {
                let catalog = replica.read();
                let due = catalog.backlog().starting(std::ops::Bound::Unbounded);
                let due = due.filter_map(|(chore, _)| match chore {
                    Chore::Record(name) => Some(name),
                    _ => None,
                });
                catalog.entries().names().chain(due).cloned().collect()
            };
            names.iter().map(records::path).collect()
        })
        .await
    }
}
