//! A blob on its way in: a temporary file that vanishes unless the store admits it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::MmapMut;
use tpucache_core::chunks::Outline;

use super::file::BlobFile;
use super::room::Reservation;
use super::writeback::Writeback;
use crate::seams::disk::{Disk, File, Mode};
use crate::seams::random;
use crate::seams::threads::in_background;

/// A draft that is whole.
pub struct Finished {
    pub(super) name: DraftName,
    pub(super) outline: Arc<Outline>,
    pub(super) writeback: Writeback,
}

/// Linux caches a file in pages as large as the writes that made it, and a worker maps huge ones ten
/// times as fast.
const HUGE_PAGE: usize = 2 << 20;

pub struct Draft {
    file: Appender,
    /// What has yet to be written, and its length. It is mapped, since the allocator would keep such
    /// buffers long after their uploads.
    gathered: Option<(MmapMut, usize)>,
}

struct Appender {
    file: Arc<File>,
    length: u64,
    name: DraftName,
    writeback: Writeback,
    room: Reservation,
}

/// Deletes the file when it is dropped, unless that has been renamed.
pub(super) struct DraftName {
    disk: Disk,
    path: PathBuf,
    is_kept: bool,
}

impl Draft {
    pub(super) fn new(disk: &Disk, folder: &Path, room: Reservation) -> io::Result<Draft> {
        let path = folder.join(format!(".tmp{:016x}", random::number()));
        let file = Arc::new(disk.open(&path, Mode::Replace)?);
        let name = DraftName { disk: disk.clone(), path, is_kept: false };
        let file = Appender { file, length: 0, name, writeback: Writeback::default(), room };
        Ok(Draft { file, gathered: None })
    }

    /// For a blob whose sync somebody will wait for.
    pub fn sync_alongside(&mut self) {
        self.file.writeback.eager = true;
    }

    /// For a blob of this size that nobody reads before it is finished.
    pub fn gather_writes(&mut self, size: u64) -> io::Result<()> {
        if size >= HUGE_PAGE as u64 {
            self.gathered = Some((MmapMut::map_anon(HUGE_PAGE)?, 0));
        }
        Ok(())
    }

    pub fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let Some((page, length)) = &mut self.gathered else { return self.file.append(bytes) };
        while !bytes.is_empty() {
            *length += bytes.read(&mut page[*length..])?;
            if *length == HUGE_PAGE {
                self.file.append(&page[..std::mem::take(length)])?;
            }
        }
        Ok(())
    }

    /// For reading what is in the file, now or later.
    pub fn reader(&self, outline: Arc<Outline>) -> io::Result<BlobFile> {
        Ok(BlobFile::new(self.file.name.open()?, outline))
    }

    /// The caller vouches that `outline` is that of the bytes appended.
    pub fn finish(mut self, outline: Arc<Outline>) -> io::Result<Finished> {
        self.gathered.map_or(Ok(()), |(page, length)| self.file.append(&page[..length]))?;
        Ok(Finished { name: self.file.name, outline, writeback: self.file.writeback })
    }
}

impl Appender {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, self.length)?;
        self.length += bytes.len() as u64;
        self.room.used(bytes.len() as u64);
        self.writeback.wrote(&self.file, bytes.len())
    }
}

impl DraftName {
    pub fn open(&self) -> io::Result<File> {
        self.disk.open(&self.path, Mode::Read)
    }

    pub fn rename(mut self, to: &Path) -> io::Result<()> {
        self.disk.rename(&self.path, to).inspect(|()| self.is_kept = true)
    }
}

impl Drop for DraftName {
    fn drop(&mut self) {
        if !self.is_kept {
            drop(self.disk.remove(&self.path));
        }
    }
}

/// Holds drafts for a task that may be dropped at any time. Dropping a draft waits for the disk.
pub struct OffThread<T: Send + 'static>(pub Option<T>);

impl<T: Send + 'static> Drop for OffThread<T> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|drafts| in_background(|| drop(drafts)));
    }
}
