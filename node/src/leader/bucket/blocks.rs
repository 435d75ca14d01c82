//! Takes up the blocks that other clusters have made or lifted, and writes lost ones again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;
use tpucache_core::Scope;
use tpucache_core::catalog::{BucketCommand, Chore, Command};

use super::writer::{Headway, Writer};
use crate::bucket::{AT_ONCE, blocks};

const READ_EVERY: Duration = Duration::from_secs(20);
const BATCH: usize = 256;

/// Nothing else is read from the bucket before its blocks, or a blocked entry could be served.
pub(super) async fn read_once(writer: &Writer<'_>) -> Result<()> {
    writer.has_read_blocks.get_or_try_init(|| read(writer)).await.copied()
}

pub(super) async fn follow(writer: &Writer<'_>) -> Result<Headway> {
    match writer.has_read_blocks.initialized() {
        true => read(writer).await?,
        false => read_once(writer).await?,
    }
    Ok(Headway::DoneUntil(Instant::now() + READ_EVERY))
}

async fn read(writer: &Writer<'_>) -> Result<()> {
    let Writer { bucket, replica, uplink, .. } = writer;
    // A chore that ended during the listing would make a block seem lost, or a lifted one new.
    let _until_committed = writer.reading.read().await;
    let mut unseen: HashMap<_, _> = {
        let catalog = replica.read();
        if !catalog.rules().bucket_upkeep {
            return Ok(());
        }
        catalog.blocks().within(Scope::All).map(|it| (blocks::path(it.id()), it.clone())).collect()
    };
    let listing = bucket.list(blocks::FOLDER).map_ok(|object| object.location);
    let mut paths: Vec<_> = listing.try_collect().await.context("cannot list the blocks")?;
    paths.retain(|path| unseen.remove(path).is_none());
    for batch in paths.chunks(BATCH) {
        let read = |path| async move { bucket.block(&path).await };
        let found =
            stream::iter(batch.to_vec()).map(read).buffered(AT_ONCE).try_collect::<Vec<_>>();
        let found = found.await.context("cannot read a block")?.into_iter().flatten();
        writer.commit(BucketCommand::Blocks(found.map(Arc::new).collect())).await?;
    }
    for block in unseen.into_values() {
        let is_settled = || !replica.read().backlog().has(&Chore::Block(block.id()));
        if !is_settled() {
            continue;
        }
        let was_lifted = bucket.was_unblocked(block.id()).await.context("cannot read a block")?;
        if is_settled() && (was_lifted || !bucket.is_read_only) {
            let lift = Command::Unblock(vec![block.id()]);
            uplink.commit(if was_lifted { lift } else { Command::Block(block) }).await?;
        }
    }
    Ok(())
}
