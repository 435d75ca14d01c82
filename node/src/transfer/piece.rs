//! The pieces in which a blob travels, and how each is read and checked.

use std::io;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tpucache_core::Blob;
use tpucache_core::chunks::{CHUNK_BYTES, Outline};
use tpucache_core::uplink::SILENCE;

use crate::peer::{Link, within};

/// Time for a source to verify the largest blob, or to find another source of its own.
const SOON_WITHIN: Duration = Duration::from_secs(30);

/// What a source sends: the outline, then the chunks in order. The bucket stores these too.
#[derive(Serialize, Deserialize)]
pub(super) enum Piece {
    Outline(Bytes),
    Raw(Bytes),
    Zstd(Bytes),
    /// The source is alive, but is still verifying or downloading.
    Soon,
    Absent,
}

/// Reads a blob to its end, only to check it.
pub async fn verify(mut link: Link, blob: Blob) -> io::Result<()> {
    let outline = next_outline(&mut link, blob).await?;
    for index in 0..outline.chunks() {
        unpack(next_piece(&mut link).await?, &outline, index)?;
    }
    Ok(())
}

pub(super) fn unpack(piece: Piece, outline: &Outline, index: usize) -> io::Result<Bytes> {
    let chunk = match piece {
        Piece::Raw(chunk) => chunk,
        Piece::Zstd(packed) => zstd::bulk::decompress(&packed, CHUNK_BYTES)?.into(),
        _ => return Err(io::Error::other("it sent no chunk")),
    };
    outline
        .verifies(index, &chunk)
        .then_some(chunk)
        .ok_or_else(|| io::Error::other("it sent a damaged chunk"))
}

pub(super) async fn next_outline(link: &mut Link, blob: Blob) -> io::Result<Outline> {
    let Piece::Outline(hashes) = next_piece(link).await? else {
        return Err(io::Error::other("it sent no outline"));
    };
    Outline::decode(blob, &hashes).ok_or_else(|| io::Error::other("its outline is wrong"))
}

pub(super) async fn next_piece(link: &mut Link) -> io::Result<Piece> {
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
