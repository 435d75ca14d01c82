//! Reads entries back into the catalog: all that it lacks, or one that a worker has missed.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use tpucache_core::Key;
use tpucache_core::catalog::{BucketCommand, Chore};

use super::writer::{Headway, Writer};
use crate::bucket::{AT_ONCE, records};
use crate::seams::threads::blocking;

/// Records in one change to the catalog.
const BATCH: usize = 128;
const BATCH_BYTES: u64 = 1 << 20;
/// Past this, the bucket counts as down.
const LOOK_UP_WITHIN: Duration = Duration::from_secs(5);

pub(super) async fn scan(writer: &Writer<'_>) -> Result<Headway> {
    let scans: Vec<_> = {
        let catalog = writer.replica.read();
        catalog.backlog().scans().map(|(chore, serial)| (chore.clone(), serial)).collect()
    };
    if scans.is_empty() {
        return Ok(Headway::NothingToDo);
    }
    read_unknown_records(writer).await?;
    writer.finish(scans).await.map(|()| Headway::Made)
}

pub(super) async fn read_unknown_records(writer: &Writer<'_>) -> Result<()> {
    let mut listing = writer.bucket.list(records::FOLDER);
    let (known, mut batch, mut bytes) = (known_records(writer).await, Vec::new(), 0);
    while let Some(object) = listing.try_next().await.context("cannot list the entries")? {
        if !known.contains(&object.location) {
            batch.push(object.location);
            bytes += object.size;
        }
        if batch.len() >= BATCH || bytes >= BATCH_BYTES {
            restore(writer, std::mem::take(&mut batch), false).await?;
            bytes = 0;
        }
    }
    restore(writer, batch, false).await
}

pub(super) async fn look_up(writer: &Writer<'_>, key: Key) {
    let paths = key.names().map(|name| records::path(&name)).collect();
    let result = match tokio::time::timeout(LOOK_UP_WITHIN, restore(writer, paths, true)).await {
        Ok(restored) => restored.map_err(|error| format!("{error:#}")),
        Err(_) => Err(format!("it did not answer within {LOOK_UP_WITHIN:?}")),
    };
    writer.tenure.step(|leader, step| leader.looked_in_bucket(key, result, step));
}

async fn restore(writer: &Writer<'_>, paths: Vec<Path>, wanted: bool) -> Result<()> {
    super::blocks::read_once(writer).await?;
    let _until_committed = writer.reading.read().await;
    let read = |path| async move { writer.bucket.record(&path).await };
    let found = stream::iter(paths).map(read).buffered(AT_ONCE).try_collect::<Vec<_>>();
    let listings =
        Vec::from_iter(found.await.context("cannot read an entry")?.into_iter().flatten());
    if listings.is_empty() {
        return Ok(());
    }
    writer.commit(BucketCommand::Restore { listings, wanted }).await
}

/// The records that the catalog has, or is about to write or to delete.
async fn known_records(writer: &Writer<'_>) -> HashSet<Path> {
    let replica = writer.replica.clone();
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
