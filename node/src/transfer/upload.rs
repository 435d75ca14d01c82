//! Sends a blob to a peer, from the store or from a download that is still under way.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::watch;
use tpucache_core::Blob;
use tpucache_core::chunks::chunk_count;
use tpucache_core::uplink::PING_EVERY;

use super::piece::{Piece, RUNS_AT_ONCE, pack};
use super::progress::{Next, Progress, Run};
use crate::node::{Node, blocking, until};
use crate::peer::{self, Link};
use crate::store::BlobFile;

pub async fn serve(
    node: &Arc<Node>,
    blob: Blob,
    from_chunk: usize,
    mut link: Link,
) -> anyhow::Result<()> {
    let download = node.downloads.under_way.lock().get(&blob.digest).cloned();
    let progress = match download {
        Some(progress) => progress,
        None => ended(reassuring(&mut link, node.stored(blob.digest)).await?),
    };
    let mut pieces = std::pin::pin!(pieces(progress, blob, from_chunk));
    while let Some(piece) = reassuring(&mut link, pieces.next()).await? {
        let piece = piece.inspect_err(|error| node.store.discard(blob.digest, error))?;
        if let Piece::Absent = piece {
            // A leader that thought otherwise is put right.
            let catalog = node.replica.read();
            node.uplink.tell(|| node.holdings(&catalog, [blob.digest]));
        }
        link.writer.send(&piece).await?;
    }
    Ok(())
}

/// All that a peer would be sent for the blob.
pub fn recording(file: BlobFile) -> impl Stream<Item = io::Result<Bytes>> {
    let blob = file.blob();
    pieces(ended(Some(file)), blob, 0).map_ok(|piece| peer::frame(&piece))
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
