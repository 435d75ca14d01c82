//! Takes in the bytes of a put: cuts them into blobs, hashes them and stores them.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use futures::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};
use tpucache_core::chunks::Outliner;
use tpucache_core::{Blob, Digest, Error, Programs, Result};

use crate::node::{Node, blocking};
use crate::store::{Hold, disk_error};

const STALL: Duration = Duration::from_secs(30);
/// The size of a huge page. Linux caches a file in pages as large as the writes that made it,
/// and a worker maps huge ones ten times as fast.
const WRITE_BYTES: u64 = 2 << 20;

/// Blobs that are in the store, and stay there while this lives.
pub(super) struct Received {
    pub programs: Programs<Blob>,
    pub holds: Vec<Hold>,
    /// Their sync, which goes on whatever becomes of the put.
    pub sync: JoinHandle<io::Result<()>>,
}

/// If this fails or is dropped, no file is left and none has been evicted.
pub(super) async fn receive(
    node: &Arc<Node>,
    sizes: Programs<u64>,
    mut data: impl Stream<Item = Result<Bytes>> + Unpin,
) -> Result<Received> {
    let (pieces, queued) = mpsc::channel(2);
    let forward = async move {
        let stalled = |_| Error::unavailable(format!("the upload sent nothing for {STALL:?}"));
        loop {
            let piece =
                tokio::time::timeout(STALL, data.next()).await.map_err(stalled)?.transpose()?;
            let ended = piece.is_none();
            if pieces.send(piece).await.is_err() || ended {
                return Ok(());
            }
        }
    };
    let node = node.clone();
    let write =
        blocking(move || write(&node, &sizes, &mut Pieces { queued, current: Bytes::new() }));
    // Both are awaited, so that the drafts are gone before the caller hears of a failure.
    let mut write = std::pin::pin!(write);
    tokio::select! {
        written = &mut write => written,
        forwarded = forward => {
            let written = write.await;
            forwarded.and(written)
        }
    }
}

fn write(node: &Node, sizes: &Programs<u64>, pieces: &mut Pieces) -> Result<Received> {
    let (mut blobs, mut holds, mut drafts) = (Vec::new(), Vec::new(), Vec::new());
    let (mut distinct, mut total) = (HashSet::new(), 0);
    for &size in sizes.parts().filter(|&&size| size > 0) {
        node.make_room(size).map_err(disk_error)?;
        let mut draft = node.store.draft(size.min(WRITE_BYTES) as usize).map_err(disk_error)?;
        draft.sync_alongside();
        let (mut outliner, mut left) = (Outliner::default(), size);
        while left > 0 {
            let bytes = pieces.take(left)?.ok_or_else(|| {
                Error::invalid("the upload ended before all the bytes that its header announced")
            })?;
            outliner.update(&bytes);
            draft.append(&bytes).map_err(disk_error)?;
            left -= bytes.len() as u64;
        }
        let outline = Arc::new(outliner.finish());
        let blob = outline.blob();
        blobs.push(blob);
        if distinct.insert(blob.digest) {
            total += size;
            check_fits(node, total)?;
            holds.push(node.store.hold(blob.digest));
            drafts.push(draft.finish(outline).map_err(disk_error)?);
        }
    }
    if pieces.take(1)?.is_some() {
        return Err(Error::invalid("the upload has more bytes than its header announced"));
    }
    check_fits_beside_pins(node, total, &distinct)?;
    let unsynced = node.store.admit(drafts).map_err(disk_error)?;
    let mut blobs = blobs.into_iter();
    let programs = sizes.map(|&size| {
        if size > 0 { blobs.next().expect("one for each part") } else { Blob::default() }
    });
    Ok(Received { programs, holds, sync: spawn_blocking(|| unsynced.sync()) })
}

pub(super) fn check_fits(node: &Node, size: u64) -> Result<()> {
    let capacity = node.me.capacity;
    if size > capacity {
        return Err(Error::ResourceExhausted(format!(
            "a value of {size} bytes is over the node's capacity of {} ({capacity} bytes)",
            ByteSize(capacity)
        )));
    }
    Ok(())
}

fn check_fits_beside_pins(node: &Node, size: u64, blobs: &HashSet<Digest>) -> Result<()> {
    let pinned = node.pinned_bytes(|digest| blobs.contains(&digest));
    if size > 0 && size + pinned > node.me.capacity {
        return Err(Error::ResourceExhausted(format!(
            "a value of {size} bytes does not fit: pinned entries take {} of the node's capacity of {}",
            ByteSize(pinned),
            ByteSize(node.me.capacity)
        )));
    }
    Ok(())
}

struct Pieces {
    /// `None` is the upload's proper end. A queue that just closes has broken off.
    queued: mpsc::Receiver<Option<Bytes>>,
    current: Bytes,
}

impl Pieces {
    /// Up to `most` bytes and at least one, or `None` at the end. Blocks.
    fn take(&mut self, most: u64) -> Result<Option<Bytes>> {
        while self.current.is_empty() {
            match self
                .queued
                .blocking_recv()
                .ok_or_else(|| Error::unavailable("the upload broke off"))?
            {
                Some(piece) => self.current = piece,
                None => return Ok(None),
            }
        }
        Ok(Some(self.current.split_to(most.min(self.current.len() as u64) as usize)))
    }
}
