//! A blob on its way in: a temporary file that vanishes unless the store admits it.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use tempfile::{NamedTempFile, TempPath};
use tpucache_core::chunks::Outline;

use super::BlobFile;
use super::writeback::Writeback;

pub struct Draft {
    file: BufWriter<File>,
    path: TempPath,
    writeback: Writeback,
}

/// A draft that is whole.
pub struct Finished {
    pub(super) path: TempPath,
    pub(super) outline: Arc<Outline>,
    pub(super) writeback: Writeback,
}

impl Draft {
    pub(super) fn new(folder: &Path, buffer: usize) -> io::Result<Draft> {
        let (file, path) = NamedTempFile::new_in(folder)?.into_parts();
        let file = BufWriter::with_capacity(buffer, file);
        Ok(Draft { file, path, writeback: Writeback::default() })
    }

    /// For a blob whose sync somebody will wait for.
    pub fn sync_alongside(&mut self) {
        self.writeback.eager = true;
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.writeback.wrote(self.file.get_ref(), bytes.len())
    }

    /// For reading what is in the file, now or later.
    pub fn reader(&self, outline: Arc<Outline>) -> io::Result<BlobFile> {
        Ok(BlobFile::new(File::open(&self.path)?, outline))
    }

    /// The caller vouches that `outline` is that of the bytes appended.
    pub fn finish(mut self, outline: Arc<Outline>) -> io::Result<Finished> {
        self.file.flush()?;
        Ok(Finished { path: self.path, outline, writeback: self.writeback })
    }
}
