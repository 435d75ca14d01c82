//! An open blob, whose every read is checked.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tpucache_core::Blob;
use tpucache_core::chunks::{CHUNK_BYTES, Outline};

use crate::seams::disk::{File, Stamp};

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

    /// For a worker to map. It is open for reading only.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.file.descriptor()
    }

    pub(super) fn has_stamp(&self, stamp: Stamp) -> bool {
        self.file.stat().is_ok_and(|now| now.stamp == stamp)
    }
}
