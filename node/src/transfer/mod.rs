//! Blobs between nodes, in chunks that are checked before they are stored or passed on.

mod download;
mod intake;
mod piece;
mod progress;
mod upload;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tpucache_core::uplink::Up;
use tpucache_core::{Blob, Digest, Result};

pub use self::piece::verify;
use self::progress::Progress;
pub use self::upload::{recording, serve};
use crate::node::{Node, blocking, until};
use crate::store::BlobFile;

const DOWNLOADS_AT_ONCE: usize = 32;
const CATCH_UP_WITHIN: Duration = Duration::from_secs(10);

pub struct Downloads {
    under_way: Mutex<HashMap<Digest, watch::Sender<Progress>>>,
    turns: Semaphore,
    /// Apart, so that a slow bucket holds up no second copy.
    bucket_turns: Semaphore,
    /// The bytes that all downloads have read, as they travelled.
    pub received: AtomicU64,
}

/// Whom a download is for.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Worker,
    /// The second copy of a put.
    Copy,
    /// A copy in place of a lost one, which may take only free space.
    Repair,
}

impl Default for Downloads {
    fn default() -> Downloads {
        Downloads {
            under_way: Mutex::default(),
            turns: Semaphore::new(DOWNLOADS_AT_ONCE),
            bucket_turns: Semaphore::new(DOWNLOADS_AT_ONCE),
            received: AtomicU64::new(0),
        }
    }
}

impl Node {
    /// A blob from this node's own store.
    pub async fn stored(&self, digest: Digest) -> Option<BlobFile> {
        let store = self.store.contains(digest).then(|| self.store.clone())?;
        blocking(move || store.open_blob(digest)).await
    }

    /// A blob from the store or else from a peer or the bucket, with one download however many ask.
    pub async fn fetch(self: &Arc<Self>, blob: Blob) -> Result<Option<BlobFile>> {
        until(&self.download(blob, Cause::Worker), Progress::for_workers).await
    }

    fn download(self: &Arc<Self>, blob: Blob, cause: Cause) -> watch::Sender<Progress> {
        self.downloads
            .under_way
            .lock()
            .entry(blob.digest)
            .or_insert_with(|| {
                let (node, progress) = (self.clone(), watch::Sender::new(Progress::Starting));
                let reporter = progress.clone();
                self.spawn(async move {
                    let outcome = match node.stored(blob.digest).await {
                        Some(file) => Ok(Some(file)),
                        None => download::run(&node, blob, cause, &reporter).await,
                    };
                    node.downloads.under_way.lock().remove(&blob.digest);
                    reporter.send_replace(Progress::Ended(outcome));
                });
                progress
            })
            .clone()
    }
}

/// Makes the second copy that the leader asked for when its catalog was at `index`.
pub async fn copy(node: Arc<Node>, index: u64, blob: Blob, repair: bool) {
    let caught_up = tokio::time::timeout(CATCH_UP_WITHIN, node.replica.reach(index)).await.is_ok();
    let cause = if repair { Cause::Repair } else { Cause::Copy };
    if caught_up
        && (!repair || blob.size <= node.room())
        && let Err(error) = until(&node.download(blob, cause), Progress::outcome).await
    {
        tracing::warn!(digest = %blob.digest, "cannot make a second copy: {error}");
    }
    // A put of the same bytes may have brought them, and still be syncing.
    let unsynced = node.store.unsynced([blob.digest]);
    if !unsynced.is_empty() {
        drop(blocking(|| unsynced.sync()).await);
    }
    let catalog = node.replica.read();
    node.uplink.tell(|| match node.store.holds(blob) {
        Some(true) => node.holdings(&catalog, [blob.digest]).or(Some(Up::CopyFailed(blob.digest))),
        _ => Some(Up::CopyFailed(blob.digest)),
    });
}
