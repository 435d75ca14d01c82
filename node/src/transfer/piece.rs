//! The pieces in which a blob travels, and how each is made, read and checked.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tpucache_core::Blob;
use tpucache_core::chunks::{CHUNK_BYTES, Outline};
use tpucache_core::uplink::SILENCE;

use crate::node::blocking;
use crate::peer::{Link, within};
use crate::store::BlobFile;

/// The most chunks that go to another thread together, and how many such runs are in work at once.
pub(super) const RUN: usize = 4;
pub(super) const RUNS_AT_ONCE: usize = 3;
/// Time for a source to verify the largest blob, or to find another source of its own.
const SOON_WITHIN: Duration = Duration::from_secs(30);
/// From 1 Gbit/s up the cores are the limit. Level 1 would send a tenth less, for a third more work.
const ZSTD_LEVEL: i32 = -1;

/// What a source sends: the outline, then the chunks in order. The bucket stores these too.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Piece {
    Outline(Bytes),
    Raw(Bytes),
    Zstd(Bytes),
    /// The source is alive, but is still verifying or downloading.
    Soon,
    Absent,
}

/// A chunk that matches its outline, and the piece that it came in.
pub(super) struct Chunk {
    pub outline: Arc<Outline>,
    pub index: usize,
    pub bytes: Bytes,
    pub piece: Piece,
}

impl Piece {
    pub fn size(&self) -> usize {
        match self {
            Piece::Outline(bytes) | Piece::Raw(bytes) | Piece::Zstd(bytes) => bytes.len(),
            Piece::Soon | Piece::Absent => 0,
        }
    }
}

/// Reads and checks these chunks, and compresses each where that pays. Blocks.
pub(super) fn pack(file: &BlobFile, chunks: Range<usize>) -> io::Result<Vec<Piece>> {
    let bytes = Bytes::from(file.read(chunks)?);
    let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
    let pack = |chunk: &[u8]| {
        let packed = compressor.compress(chunk)?;
        Ok(match packed.len() < chunk.len() / 10 * 9 {
            true => Piece::Zstd(packed.into()),
            false => Piece::Raw(bytes.slice_ref(chunk)),
        })
    };
    bytes.chunks(CHUNK_BYTES).map(pack).collect()
}

/// Reads a blob to its end, only to check it.
pub async fn verify(link: Link, blob: Blob) -> io::Result<()> {
    unpack(link, blob, 0).await?.try_for_each(|_| async { Ok(()) }).await
}

/// The chunks that come over a link, of which the first is chunk `first`.
pub(super) async fn unpack(
    mut link: Link,
    blob: Blob,
    first: usize,
) -> io::Result<impl Stream<Item = io::Result<Chunk>>> {
    let Piece::Outline(hashes) = next_piece(&mut link).await? else {
        return Err(io::Error::other("it sent no outline"));
    };
    let outline = Outline::decode(blob, &hashes).map(Arc::new);
    let outline = outline.ok_or_else(|| io::Error::other("its outline is wrong"))?;
    let pieces =
        stream::unfold(link, |mut link| async { Some((next_piece(&mut link).await, link)) });
    let numbered = pieces.take(outline.chunks().saturating_sub(first)).zip(stream::iter(first..));
    let runs = numbered.ready_chunks(RUN).map(move |run| {
        let outline = outline.clone();
        let check = move |(piece, index): (io::Result<Piece>, _)| check(piece?, &outline, index);
        blocking(move || Vec::from_iter(run.into_iter().map(check)))
    });
    Ok(runs.buffered(RUNS_AT_ONCE).flat_map(stream::iter))
}

fn check(piece: Piece, outline: &Arc<Outline>, index: usize) -> io::Result<Chunk> {
    let bytes = match &piece {
        Piece::Raw(chunk) => chunk.clone(),
        Piece::Zstd(packed) => zstd::bulk::decompress(packed, CHUNK_BYTES)?.into(),
        _ => return Err(io::Error::other("it sent no chunk")),
    };
    match outline.verifies(index, &bytes) {
        true => Ok(Chunk { outline: outline.clone(), index, bytes, piece }),
        false => Err(io::Error::other("it sent a damaged chunk")),
    }
}

async fn next_piece(link: &mut Link) -> io::Result<Piece> {
    let started = Instant::now();
    while started.elapsed() < SOON_WITHIN {
        match within(SILENCE, link.reader.receive()).await? {
            Piece::Soon => {}
            Piece::Absent => return Err(io::Error::other("it does not have the blob")),
            piece => return Ok(piece),
        }
    }
    Err(io::Error::other("it is making no progress"))
}
