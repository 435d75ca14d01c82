//! What goes into the cache and what comes out.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use tpucache_core::{Digest, Error, Notes, Programs, Result, Uid};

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
    /// Checks a copy of the executable against the digest in the catalog.
    pub fn verify(&self, copy: &[u8]) -> Result<()> {
        let intact = copy.len() == self.executable.size()
            && (copy.is_empty() || Digest::of(copy) == self.digest);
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

    /// Fills a buffer of exactly [`size`](Self::size) bytes.
    pub fn copy_to(&self, buffer: &mut [u8]) -> Result<()> {
        match self {
            Executable::Bytes(bytes) => buffer.copy_from_slice(bytes),
            Executable::File { file, .. } => file.read_exact_at(buffer, 0).map_err(unreadable)?,
        }
        Ok(())
    }

    /// Like [`copy_to`](Self::copy_to), for memory that has not been cleared.
    pub fn fill(&self, mut buffer: &mut [MaybeUninit<u8>]) -> Result<()> {
        let (file, size) = match self {
            Executable::Bytes(bytes) => {
                buffer.write_copy_of_slice(bytes);
                return Ok(());
            }
            Executable::File { file, .. } => (file, buffer.len()),
        };
        while !buffer.is_empty() {
            let offset = (size - buffer.len()) as u64;
            let read = rustix::io::pread(file, buffer, offset);
            buffer = match read.map_err(|error| unreadable(error.into()))? {
                ([], _) => return Err(damaged()),
                (_, rest) => rest,
            };
        }
        Ok(())
    }

    /// A private copy.
    pub fn into_bytes(self) -> Result<Bytes> {
        if let Executable::Bytes(bytes) = self {
            return Ok(bytes);
        }
        let mut buffer = vec![0; self.size()];
        self.copy_to(&mut buffer).map(|()| buffer.into())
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

fn unreadable(error: io::Error) -> Error {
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
