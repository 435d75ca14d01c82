//! Sends a blob to a peer, from the store or from a download that is still under way.

use std::io;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::watch;
use tpucache_core::Blob;
use tpucache_core::chunks::chunk_count;
use tpucache_core::uplink::PING_EVERY;
use tpucache_core::window::LEAST_BYTES;

use super::piece::{Piece, RUNS_AT_ONCE, Request, SPARE_LINK_LASTS, pack};
use super::progress::{Next, Progress, Run};
use crate::inventory::Inventory;
use crate::peers::{self, Link};
use crate::replica::Replica;
use crate::seams::clock::within;
use crate::seams::threads::blocking;
use crate::store::BlobFile;
use crate::tasks::until;

/// A reader's link, and how much it lets this node send.
pub(super) struct Reader {
    link: Link,
    is_paced: bool,
}

impl Reader {
    pub fn new(link: Link, is_paced: bool) -> Reader {
        Reader { link, is_paced }
    }

    /// `download` is this node's own of that blob, if one is under way.
    pub async fn send(
        &mut self,
        (inventory, replica): (&Inventory, &Replica),
        download: Option<watch::Sender<Progress>>,
        blob: Blob,
        from_chunk: usize,
    ) -> io::Result<()> {
        let link = &mut self.link;
        let progress = match download {
            Some(progress) => progress,
            None => ended(reassuring(link, inventory.store.checked(blob.digest)).await?),
        };
        let mut pieces = std::pin::pin!(pieces(progress, blob, from_chunk));
        let (mut sent, mut allowed) = (0, if self.is_paced { LEAST_BYTES } else { u64::MAX });
        while let Some(piece) = reassuring(link, pieces.next()).await? {
            if piece.is_err() {
                inventory.store.checked_again(blob.digest).await;
            }
            let piece = piece?;
            if let Piece::Absent = piece {
                // A leader that thought otherwise is put right.
                inventory.report(&replica.read(), [blob.digest]);
            }
            while sent >= allowed {
                allowed = match within(SPARE_LINK_LASTS, link.reader.receive()).await? {
                    Request::Allow(bytes) => bytes,
                    Request::Fetch { .. } => return Err(io::Error::other("it asked too early")),
                };
            }
            sent += piece.size() as u64;
            link.writer.send(&piece).await?;
        }
        Ok(())
    }

    /// The next blob that the reader wants and its first chunk, unless it goes away.
    pub async fn next_wish(&mut self) -> Option<(Blob, usize)> {
        self.is_paced.then_some(())?;
        loop {
            let request = within(SPARE_LINK_LASTS, self.link.reader.receive()).await.ok()?;
            if let Request::Fetch { blob, from_chunk } = request {
                return Some((blob, from_chunk));
            }
        }
    }
}

/// All that a peer would be sent for the blob.
pub(super) fn recording(file: BlobFile) -> impl Stream<Item = io::Result<Bytes>> {
    let blob = file.blob();
    pieces(ended(Some(file)), blob, 0).map_ok(|piece| peers::frame(&piece))
}

fn ended(file: Option<BlobFile>) -> watch::Sender<Progress> {
    watch::Sender::new(Progress::Ended(Ok(file)))
}

/// The outline and the chunks from `first` on, each as soon as there is one.
fn pieces(
    progress: watch::Sender<Progress>,
    blob: Blob,
    first: usize,
) -> impl Stream<Item = io::Result<Piece>> {
    let end = chunk_count(blob.size);
    let runs = stream::unfold((progress, first), move |(progress, start)| async move {
        if start >= end {
            return None;
        }
        let next = until(&progress, |progress| progress.next(start)).await;
        let after = if let Next::Run(run) = &next { run.chunks.end } else { end };
        Some((next, (progress, after)))
    });
    let packed = runs.map(move |next| async move {
        let Next::Run(Run { file, chunks, pieces }) = next else { return Ok(vec![Piece::Absent]) };
        let outline =
            (chunks.start == first).then(|| Piece::Outline(file.outline.encode().to_vec().into()));
        let pieces = match pieces {
            Some(pieces) => pieces,
            None => blocking(move || pack(&file, chunks)).await?,
        };
        io::Result::Ok(outline.into_iter().chain(pieces).collect())
    });
    packed.buffered(RUNS_AT_ONCE).map_ok(|pieces| stream::iter(pieces).map(Ok)).try_flatten()
}

/// Waits for something, and meanwhile lets the peer know that this node is alive.
async fn reassuring<T>(link: &mut Link, work: impl Future<Output = T>) -> io::Result<T> {
    let mut work = std::pin::pin!(work);
    loop {
        match tokio::time::timeout(PING_EVERY, &mut work).await {
            Ok(value) => return Ok(value),
            Err(_) => link.writer.send(&Piece::Soon).await?,
        }
    }
}
