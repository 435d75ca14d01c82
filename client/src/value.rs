//! What goes into the cache and what comes out.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use tpucache_core::{Digest, Error, Notes, Programs, Result, Uid};

/// So much of a copy is still in the processor's cache when it is hashed.
const STRETCH_BYTES: usize = 512 << 10;

/// The programs of an entry. Plain bytes make an entry of one.
#[derive(Clone, Debug)]
pub struct Value(pub Programs<Bytes>);

impl Value {
    pub(crate) fn sizes(&self) -> Result<Programs<u64>> {
        let sizes = self.0.map(|part| part.len() as u64);
        sizes.check().map(|()| sizes)
    }

    pub(crate) fn into_first(self) -> Executable {
        Executable::Bytes(self.0.main.into_iter().next().unwrap_or_default().executable)
    }
}

impl From<Programs<Bytes>> for Value {
    fn from(programs: Programs<Bytes>) -> Value {
        Value(programs)
    }
}

impl From<Bytes> for Value {
    fn from(executable: Bytes) -> Value {
        Value(Programs::single(executable))
    }
}

impl From<Vec<u8>> for Value {
    fn from(executable: Vec<u8>) -> Value {
        Bytes::from(executable).into()
    }
}

/// A hit.
#[derive(Debug)]
#[non_exhaustive]
pub struct Found {
    pub uid: Uid,
    pub notes: Notes,
    pub executable: Executable,
    pub(crate) digest: Digest,
}

impl Found {
    /// [`Executable::fill`], with a check of the copy against the digest in the catalog.
    pub fn fill_verified(&self, buffer: &mut [MaybeUninit<u8>]) -> Result<()> {
        let mut hasher = blake3::Hasher::new();
        self.executable.fill_and_show(buffer, |stretch| _ = hasher.update(stretch))?;
        let intact = buffer.is_empty() || Digest::from(hasher.finalize()) == self.digest;
        if intact { Ok(()) } else { Err(damaged()) }
    }
}

pub(crate) fn damaged() -> Error {
    Error::unavailable("the program's bytes do not match their digest")
}

/// An entry's first main executable. It stays valid after the entry is evicted or removed.
#[derive(Debug)]
pub enum Executable {
    Bytes(Bytes),
    /// The node's own file, open for reading.
    File {
        file: File,
        size: usize,
    },
}

impl Executable {
    pub fn size(&self) -> usize {
        match self {
            Executable::Bytes(bytes) => bytes.len(),
            Executable::File { size, .. } => *size,
        }
    }

    /// Fills uncleared memory of exactly [`size`](Self::size) bytes.
    pub fn fill(&self, buffer: &mut [MaybeUninit<u8>]) -> Result<()> {
        self.fill_and_show(buffer, |_| ())
    }

    fn fill_and_show(
        &self,
        buffer: &mut [MaybeUninit<u8>],
        mut show: impl FnMut(&[u8]),
    ) -> Result<()> {
        assert_eq!(buffer.len(), self.size(), "the buffer is not of the executable's size");
        let mut offset = 0;
        while offset < self.size() {
            let room = &mut buffer[offset..self.size().min(offset + STRETCH_BYTES)];
            let stretch = match self {
                Executable::Bytes(bytes) => {
                    room.write_copy_of_slice(&bytes[offset..][..room.len()])
                }
                Executable::File { file, .. } => {
                    rustix::io::pread(file, room, offset as u64).map_err(unreadable)?.0
                }
            };
            if stretch.is_empty() {
                return Err(damaged());
            }
            show(stretch);
            offset += stretch.len();
        }
        Ok(())
    }

    /// A private copy.
    pub fn into_bytes(self) -> Result<Bytes> {
        match self {
            Executable::Bytes(bytes) => Ok(bytes),
            Executable::File { file, size } => {
                let mut buffer = vec![0; size];
                file.read_exact_at(&mut buffer, 0).map(|()| buffer.into()).map_err(unreadable)
            }
        }
    }

    /// Maps the node's file, so that one copy in the page cache serves the whole host.
    pub fn view(&self) -> Result<Bytes> {
        match self {
            Executable::Bytes(bytes) => Ok(bytes.clone()),
            Executable::File { file, size } => map_file(file)
                .map_err(unreadable)
                .and_then(|bytes| if bytes.len() == *size { Ok(bytes) } else { Err(damaged()) }),
        }
    }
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
