//! An open blob, and the signs that its file has been touched.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use rustix::fs::{Mode, OFlags};
use tpucache_core::Blob;
use tpucache_core::chunks::{CHUNK_BYTES, Outline, Outliner};

/// Stays readable after the blob is evicted.
#[derive(Clone)]
pub struct BlobFile {
    file: Arc<File>,
    /// What `read_all` has read and checked.
    whole: Arc<OnceLock<Bytes>>,
    pub outline: Arc<Outline>,
}

impl BlobFile {
    pub(super) fn new(file: File, outline: Arc<Outline>) -> BlobFile {
        BlobFile { file: Arc::new(file), whole: Arc::default(), outline }
    }

    pub fn blob(&self) -> Blob {
        self.outline.blob()
    }

    /// Reads whole chunks, and checks each against the outline.
    pub fn read(&self, chunks: std::ops::Range<usize>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; chunks.clone().map(|index| self.outline.span(index).1).sum()];
        self.file.read_exact_at(&mut bytes, self.outline.span(chunks.start).0)?;
        match chunks
            .zip(bytes.chunks(CHUNK_BYTES))
            .find(|(index, chunk)| !self.outline.verifies(*index, chunk))
        {
            Some((index, _)) => {
                Err(io::Error::new(io::ErrorKind::InvalidData, format!("chunk {index} is damaged")))
            }
            None => Ok(bytes),
        }
    }

    pub fn read_all(&self) -> io::Result<Bytes> {
        if let Some(bytes) = self.whole.get() {
            return Ok(bytes.clone());
        }
        let bytes = self.read(0..self.outline.chunks())?;
        Ok(self.whole.get_or_init(|| bytes.into()).clone())
    }

    pub(super) fn has_stamp(&self, stamp: Stamp) -> bool {
        Stamp::of(&self.file).is_ok_and(|now| now == stamp)
    }
}

impl AsFd for BlobFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// While this stays the same, so do a file's bytes, short of a fault in the disk itself.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    inode: u64,
    size: u64,
    modified_ns: i64,
    changed_ns: i64,
}

impl Stamp {
    pub fn of(file: &File) -> io::Result<Stamp> {
        let stat = file.metadata()?;
        let in_ns = |seconds: i64, rest| seconds.wrapping_mul(1_000_000_000).wrapping_add(rest);
        Ok(Stamp {
            inode: stat.ino(),
            size: stat.size(),
            modified_ns: in_ns(stat.mtime(), stat.mtime_nsec()),
            changed_ns: in_ns(stat.ctime(), stat.ctime_nsec()),
        })
    }
}

/// For reading. A stray pipe in a blob's place would block an ordinary `open` for good.
pub(super) fn open(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?
        .into())
}

pub(super) fn outline(mut file: &File) -> io::Result<Outline> {
    let (mut outliner, mut buffer) = (Outliner::default(), vec![0; CHUNK_BYTES]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(outliner.finish()),
            length => outliner.update(&buffer[..length]),
        }
    }
}
