//! The pieces in which a blob travels, and how each is made, read and checked.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tpucache_core::Blob;
use tpucache_core::chunks::{CHUNK_BYTES, Outline};

use crate::store::BlobFile;

/// The most chunks that go to another thread together, and how many such runs are in work at once.
pub(super) const RUN: usize = 4;
pub(super) const RUNS_AT_ONCE: usize = 3;
/// How long a source waits for a reader to allow more, or to ask for another blob.
pub(super) const SPARE_LINK_LASTS: Duration = Duration::from_secs(30);
/// From 1 Gbit/s up the cores are the limit. Level 1 would send a tenth less, for a third more work.
const ZSTD_LEVEL: i32 = -1;

/// What a source sends: the outline, then the chunks in order. The bucket stores these too.
#[derive(Clone, Serialize, Deserialize)]
pub enum Piece {
    Outline(Bytes),
    Raw(Bytes),
    Zstd(Bytes),
    /// The source is alive, but is still verifying or downloading.
    Soon,
    Absent,
}

/// What a reader says on a paced link.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// The source may begin a piece until it has sent so many bytes of this blob.
    Allow(u64),
    Fetch {
        blob: Blob,
        from_chunk: usize,
    },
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

pub(super) fn check(piece: Piece, outline: &Arc<Outline>, index: usize) -> io::Result<Chunk> {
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
