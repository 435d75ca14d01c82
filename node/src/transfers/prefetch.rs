//! Brings blobs to this node or to another, because a user has asked.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tpucache_core::chunks::CHUNK_BYTES;
use tpucache_core::node::link::Patience;
use tpucache_core::uplink::SILENCE;
use tpucache_core::{Blob, Member};

use super::downloads::Transfers;
use super::intake::Cause;
use super::progress::Progress;
use crate::peers::{Link, Purpose};
use crate::seams::clock::within;
use crate::tasks::until;

const REPORT_EVERY: Duration = Duration::from_millis(200);
const BLOBS_AT_ONCE: usize = 4;

/// What a node tells the one that the user has called.
#[derive(Serialize, Deserialize)]
enum Report {
    /// So many more bytes are here.
    Fetched(u64),
    Ended(Result<(), String>),
}

impl Transfers {
    /// Adds the bytes to `done` as they arrive. It fails unless all the blobs have stayed.
    pub async fn prefetch(
        self: &Arc<Self>,
        blobs: &[Blob],
        done: &AtomicU64,
    ) -> Result<(), String> {
        let each = stream::iter(blobs.to_vec()).map(|blob| self.prefetch_one(blob, done));
        each.buffer_unordered(BLOBS_AT_ONCE).try_collect::<()>().await?;
        match blobs.iter().filter(|blob| !self.from.inventory.store.contains(blob.digest)).count() {
            0 => Ok(()),
            _ => Err("not all of it fits beside what is worth more".into()),
        }
    }

    async fn prefetch_one(self: &Arc<Self>, blob: Blob, done: &AtomicU64) -> Result<(), String> {
        let (download, mut counted) = (self.download(blob, Cause::Worker), 0);
        let mut count = |bytes: u64| {
            done.fetch_add(bytes.saturating_sub(counted), Ordering::Relaxed);
            counted = counted.max(bytes);
        };
        loop {
            match timeout(REPORT_EVERY, until(&download, Progress::outcome)).await {
                Ok(Ok(Some(_))) => break,
                Ok(Ok(None)) => return Err("no node in reach holds one of the programs".into()),
                Ok(Err(error)) => return Err(error.to_string()),
                Err(_) => count(blob.size.min((download.borrow().chunks() * CHUNK_BYTES) as u64)),
            }
        }
        count(blob.size);
        Ok(())
    }

    /// [`prefetch`](Self::prefetch) on another node.
    pub async fn prefetch_on(
        &self,
        node: &Member,
        blobs: &[Blob],
        done: &AtomicU64,
    ) -> Result<(), String> {
        if node.protocol < 3 {
            return Err("it has not been upgraded".into());
        }
        let call = async {
            let mut link = self.from.peers.dial(node, Purpose::Prefetch).await?;
            link.writer.send(&blobs).await?;
            loop {
                match within(SILENCE, link.reader.receive()).await? {
                    Report::Fetched(bytes) => _ = done.fetch_add(bytes, Ordering::Relaxed),
                    Report::Ended(outcome) => return io::Result::Ok(outcome),
                }
            }
        };
        call.await.map_err(|error| format!("it does not answer: {error}"))?
    }

    pub async fn prefetch_for_peer(self: &Arc<Self>, mut link: Link) -> io::Result<()> {
        let (blobs, done) =
            (within::<Vec<Blob>>(SILENCE, link.reader.receive()).await?, AtomicU64::new(0));
        let mut fetching = std::pin::pin!(async {
            // A blob that the replica does not know of yet would be swept away.
            self.from.uplink.sync(Patience::Normal).await.map_err(|error| error.to_string())?;
            self.prefetch(&blobs, &done).await
        });
        loop {
            let outcome = timeout(REPORT_EVERY, &mut fetching).await;
            link.writer.send(&Report::Fetched(done.swap(0, Ordering::Relaxed))).await?;
            if let Ok(outcome) = outcome {
                return link.writer.send(&Report::Ended(outcome)).await;
            }
        }
    }
}
