//! Finds the objects that have vanished from the bucket, and those that another cluster has removed.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use tokio::time::Instant;
use tpucache_core::catalog::{BucketCommand, Catalog, Chore};
use tpucache_core::{Digest, Key, Uid};

use super::fingerprints::Fingerprints;
use super::writer::{Headway, Writer};
use crate::bucket::{AT_ONCE, blobs, records};
use crate::seams::threads::blocking;

/// The pause between two audits grows with the bucket, since a listing costs by its length.
const SHORTEST_PAUSE: Duration = Duration::from_secs(20);
const PAUSE_PER_OBJECT: Duration = Duration::from_millis(20);
const BATCH: usize = 1024;

enum Object {
    Blob(Digest),
    Record(Key, Uid),
}

pub(super) async fn audit(writer: &Writer<'_>, fingerprints: &Fingerprints<'_>) -> Result<Headway> {
    let chore = {
        let catalog = writer.replica.read();
        let backlog = catalog.backlog();
        // A cluster that reads on demand lists the bucket only for what an earlier tenure has left.
        let is_due = !backlog.is_unread() || backlog.has(&Chore::Audit);
        if !catalog.rules().bucket_upkeep || !backlog.is_loaded() || !is_due {
            return Ok(Headway::NothingToDo);
        }
        backlog.serial_of(&Chore::Audit)
    };
    let replica = writer.replica.clone();
    // What is saved only during the listing may be missing from it, and so is left out.
    let mut unseen = blocking(move || saved_objects(&replica.read())).await;
    let pause = SHORTEST_PAUSE.max(PAUSE_PER_OBJECT * unseen.len() as u32);
    let listings = [blobs::FOLDER, records::FOLDER].map(|folder| writer.bucket.list(folder));
    let mut listing = stream::iter(listings).flatten();
    while !unseen.is_empty()
        && let Some(object) = listing.try_next().await.context("cannot list the objects")?
    {
        unseen.remove(&object.location);
    }
    for missing in Vec::from_iter(unseen.into_values()).chunks(BATCH) {
        report_missing(writer, missing).await?;
    }
    fingerprints.audit().await.context("cannot read the fingerprints")?;
    if let Some(serial) = chore {
        writer.finish(vec![(Chore::Audit, serial)]).await?;
    }
    Ok(Headway::DoneUntil(Instant::now() + pause))
}

async fn report_missing(writer: &Writer<'_>, missing: &[Object]) -> Result<()> {
    let (mut blobs, mut records) = (Vec::new(), Vec::new());
    for object in missing {
        match object {
            Object::Blob(digest) => blobs.push(*digest),
            Object::Record(name, uid) => records.push((name.clone(), *uid)),
        }
    }
    let unless_removed = async |(name, uid): (Key, Uid)| {
        anyhow::Ok((!writer.follow_removal(&name, uid).await?).then_some(name))
    };
    let checked = stream::iter(records).map(unless_removed).buffer_unordered(AT_ONCE);
    let records = checked.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
    writer.commit(BucketCommand::Missing { blobs, records }).await
}

fn saved_objects(catalog: &Catalog) -> HashMap<Path, Object> {
    let (backlog, entries) = (catalog.backlog(), catalog.entries());
    let digests = catalog.blobs().iter().map(|(_, blob)| blob.digest);
    let blobs =
        digests.filter(|&it| backlog.is_saved(it)).map(|it| (blobs::path(it), Object::Blob(it)));
    let names = entries.names().filter(|name| backlog.is_written(name));
    let records = names.filter_map(|name| {
        Some((records::path(name), Object::Record(name.clone(), entries.named(name)?.entry.uid)))
    });
    blobs.chain(records).collect()
}
