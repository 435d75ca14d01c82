//! An executable that has been found. Every copy of it is checked, and mended if it is damaged.

use std::fmt::{self, Display};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;

use bytes::Bytes;
use tpucache_core::{Digest, Error, Result};
use tpucache_proto::v1::LocalRequest;

use crate::endpoint::Endpoint;

/// A copy is hashed in chunks of this size, each while it is still in the processor's cache.
const CHUNK_BYTES: usize = 512 << 10;

/// An entry's first main executable. It stays valid after the entry is evicted or removed.
#[derive(Debug)]
pub enum Executable {
    Bytes(Bytes),
    /// The node's own file, open for reading.
    #[non_exhaustive]
    File {
        file: File,
        size: usize,
        source: Source,
    },
}

/// What a file must hash to, and whom to ask for another if it does not.
pub struct Source {
    pub(crate) digest: Digest,
    pub(crate) node: Arc<Endpoint>,
    pub(crate) mend: Box<LocalRequest>,
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.digest, self.node.address)
    }
}

impl Executable {
    pub fn size(&self) -> usize {
        match self {
            Executable::Bytes(bytes) => bytes.len(),
            Executable::File { size, .. } => *size,
        }
    }

    /// Fills uncleared memory of exactly [`size`](Self::size) bytes, and checks them against the
    /// catalog. If the node's file is damaged, this blocks while the node gets a good one.
    pub fn fill(&self, buffer: &mut [MaybeUninit<u8>]) -> Result<()> {
        assert_eq!(buffer.len(), self.size(), "the buffer is not of the executable's size");
        match self {
            Executable::Bytes(bytes) => _ = buffer.write_copy_of_slice(bytes),
            Executable::File { file, size, source } => {
                let loaded = match source.node.page_cache.load(file, *size) {
                    Err(hung) if hung.kind() == io::ErrorKind::TimedOut => Err(unreadable(hung))?,
                    loaded => loaded.map_err(unreadable),
                };
                if let Err(error) = loaded.and_then(|()| copy(file, source.digest, buffer)) {
                    let mended = source.node.mend(&source.mend).ok_or(error)?;
                    copy(&mended.into(), source.digest, buffer)?;
                }
            }
        }
        Ok(())
    }

    /// A private copy, as [`fill`](Self::fill) makes it.
    #[expect(unsafe_code, reason = "clearing the memory first would take as long again")]
    pub fn into_bytes(self) -> Result<Bytes> {
        if let Executable::Bytes(bytes) = self {
            return Ok(bytes);
        }
        let mut buffer = Box::new_uninit_slice(self.size());
        self.fill(&mut buffer)?;
        // SAFETY: `fill` has written every byte.
        Ok(unsafe { buffer.assume_init() }.into())
    }

    /// Maps the node's file, so that one copy in the page cache serves the whole host.
    ///
    /// Unlike a copy, this is not hashed: it rests on the node's own checks of the file.
    pub fn view(&self) -> Result<Bytes> {
        match self {
            Executable::Bytes(bytes) => Ok(bytes.clone()),
            Executable::File { file, size, .. } => map_file(file)
                .map_err(unreadable)
                .and_then(|bytes| if bytes.len() == *size { Ok(bytes) } else { Err(damaged()) }),
        }
    }
}

fn copy(file: &File, digest: Digest, buffer: &mut [MaybeUninit<u8>]) -> Result<()> {
    let (mut hasher, mut offset, size) = (blake3::Hasher::new(), 0, buffer.len());
    while offset < size {
        let room = &mut buffer[offset..size.min(offset + CHUNK_BYTES)];
        let chunk = rustix::io::pread(file, room, offset as u64).map_err(unreadable)?.0;
        if chunk.is_empty() {
            return Err(damaged());
        }
        hasher.update(chunk);
        offset += chunk.len();
    }
    if Digest::from(hasher.finalize()) == digest { Ok(()) } else { Err(damaged()) }
}

pub(crate) fn damaged() -> Error {
    Error::unavailable("the program's bytes do not match their digest")
}

fn unreadable(error: impl Display) -> Error {
    Error::unavailable(format!("cannot read the node's file: {error}"))
}

/// A file's bytes without a copy. Nothing may write to the file or truncate it while they live.
#[allow(unsafe_code)]
pub fn map_file(file: &File) -> io::Result<Bytes> {
    // SAFETY: a node never changes a blob's file, and only unlinks it, which leaves a mapping
    // intact. Against another program that writes to the file there is no defence.
    let mapping = unsafe { memmap2::MmapOptions::new().populate().map(file)? };
    Ok(Bytes::from_owner(mapping))
}
