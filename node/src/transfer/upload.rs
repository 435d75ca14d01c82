//! Sends a blob to a peer, from the store or from a download that is still under way.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::watch;
use tpucache_core::Blob;
use tpucache_core::uplink::PING_EVERY;

use super::Progress;
use super::piece::Piece;
use crate::node::{Node, blocking, until};
use crate::peer::{self, Link};
use crate::store::BlobFile;

/// After a chunk that would not shrink, this many go raw before compression is tried again.
const RAW_RUN: usize = 16;

pub async fn serve(
    node: &Arc<Node>,
    blob: Blob,
    from_chunk: usize,
    mut link: Link,
) -> anyhow::Result<()> {
    let download = node.downloads.under_way.lock().get(&blob.digest).cloned();
    let progress = match download {
        Some(progress) => progress,
        None => {
            watch::Sender::new(Progress::Ended(Ok(
                reassuring(&mut link, node.stored(blob.digest)).await?
            )))
        }
    };
    let mut packer = Packer::new()?;
    for index in from_chunk.. {
        let Some(file) = reassuring(&mut link, readable(&progress, index)).await? else {
            // A leader that thought otherwise is put right.
            let catalog = node.replica.read();
            node.uplink.tell(|| node.holdings(&catalog, [blob.digest]));
            break;
        };
        if index == from_chunk {
            link.writer.send(&outline(&file)).await?;
        }
        let (last, piece);
        last = index + 1 >= file.outline.chunks();
        (packer, piece) = packer.read(file, index).await;
        let piece = piece.inspect_err(|error| node.store.discard(blob.digest, error))?;
        link.writer.send(&piece).await?;
        if last {
            return Ok(());
        }
    }
    Ok(link.writer.send(&Piece::Absent).await?)
}

/// All that a peer would be sent for the blob.
pub fn recording(file: BlobFile) -> io::Result<impl Stream<Item = io::Result<Bytes>>> {
    let first = stream::iter([Ok(outline(&file))]);
    let chunks = stream::unfold((Packer::new()?, file, 0), async |(packer, file, index)| {
        (index < file.outline.chunks()).then_some(())?;
        let (packer, piece) = packer.read(file.clone(), index).await;
        Some((piece, (packer, file, index + 1)))
    });
    Ok(first.chain(chunks).map_ok(|piece| peer::frame(&piece)))
}

fn outline(file: &BlobFile) -> Piece {
    Piece::Outline(file.outline.encode().to_vec().into())
}

/// The file, once it has this chunk.
async fn readable(progress: &watch::Sender<Progress>, index: usize) -> Option<BlobFile> {
    until(progress, |progress| match progress {
        Progress::Partial(file, chunks) if *chunks > index => Some(Some(file.clone())),
        Progress::Ended(outcome) => Some(outcome.clone().ok().flatten()),
        _ => None,
    })
    .await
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

struct Packer {
    compressor: zstd::bulk::Compressor<'static>,
    raw_left: usize,
}

impl Packer {
    fn new() -> io::Result<Packer> {
        Ok(Packer { compressor: zstd::bulk::Compressor::new(1)?, raw_left: 0 })
    }

    async fn read(mut self, file: BlobFile, index: usize) -> (Packer, io::Result<Piece>) {
        blocking(move || {
            let piece = file.read(index..index + 1).map(|chunk| self.pack(chunk));
            (self, piece)
        })
        .await
    }

    fn pack(&mut self, chunk: Vec<u8>) -> Piece {
        if self.raw_left > 0 {
            self.raw_left -= 1;
        } else if let Some(packed) = self
            .compressor
            .compress(&chunk)
            .ok()
            .filter(|packed| packed.len() < chunk.len() / 10 * 9)
        {
            return Piece::Zstd(packed.into());
        } else {
            self.raw_left = RAW_RUN;
        }
        Piece::Raw(chunk.into())
    }
}
