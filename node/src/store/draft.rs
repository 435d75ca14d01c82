//! A blob on its way in: a temporary file that vanishes unless the store admits it.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use tempfile::{NamedTempFile, TempPath};
use tpucache_core::chunks::Outline;

use super::BlobFile;

/// The Raft log shares the disk, and its next sync would wait behind one of gigabytes.
const SYNC_EVERY: usize = 64 << 20;

pub struct Draft {
    file: NamedTempFile,
    unsynced: usize,
}

/// A draft that is whole and synced.
pub struct Finished {
    pub(super) path: TempPath,
    pub(super) outline: Arc<Outline>,
}

impl Draft {
    pub(super) fn new(folder: &Path) -> io::Result<Draft> {
        Ok(Draft { file: NamedTempFile::new_in(folder)?, unsynced: 0 })
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.as_file().write_all(bytes)?;
        self.unsynced += bytes.len();
        if self.unsynced >= SYNC_EVERY {
            self.unsynced = 0;
            self.file.as_file().sync_data()?;
        }
        Ok(())
    }

    /// For reading the chunks that have been appended, now or later.
    pub fn reader(&self, outline: Arc<Outline>) -> io::Result<BlobFile> {
        Ok(BlobFile::new(File::open(self.file.path())?, outline))
    }

    /// The caller vouches that `outline` is that of the bytes appended.
    pub fn finish(self, outline: Arc<Outline>) -> io::Result<Finished> {
        self.file.as_file().sync_data()?;
        Ok(Finished { path: self.file.into_temp_path(), outline })
    }
}
