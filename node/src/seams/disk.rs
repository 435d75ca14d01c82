//! The node's disk: a file system, with every write to it timed. Everything here blocks.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;
use tpucache_core::eviction::Space;
use tpucache_core::node::health::DiskTimes;

use super::clock::instant;

/// What is made through this is private to the node's user. Nothing is durable until it is synced:
/// a file's bytes by the file, and its name by its folder.
pub trait FileSystem: Send + Sync {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn OpenFile>>;
    fn stat(&self, path: &Path) -> io::Result<Stat>;
    fn list(&self, folder: &Path) -> io::Result<Vec<(PathBuf, Stat)>>;
    fn make_folder(&self, path: &Path) -> io::Result<()>;
    fn sync_folder(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Deletes a file, or a folder with all that is in it.
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn volume(&self, folder: &Path) -> io::Result<Volume>;
}

/// It stays usable after its name has been removed.
pub trait OpenFile: Send + Sync {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn set_len(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn stat(&self) -> io::Result<Stat>;
    /// For a worker to map.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Read,
    /// Reads and writes, and makes the file if there is none.
    Write,
    /// The same, and empties it.
    Replace,
}

#[derive(Clone, Copy)]
pub struct Stat {
    pub is_file: bool,
    pub is_folder: bool,
    pub size: u64,
    /// When it was last read or written.
    pub used: SystemTime,
    pub stamp: Stamp,
}

/// While this stays the same, so do a file's bytes, short of a fault in the disk itself.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp(pub [u64; 4]);

/// A total of zero means that the file system does not tell.
pub struct Volume {
    pub total: Space,
    pub free: Space,
    pub block_bytes: u64,
}

#[derive(Clone)]
pub struct Disk {
    files: Arc<dyn FileSystem>,
    times: Arc<Mutex<DiskTimes>>,
}

/// A write that is under way until this is dropped.
pub struct Writing {
    times: Arc<Mutex<DiskTimes>>,
    number: u64,
    is_sync: bool,
}

impl Drop for Writing {
    fn drop(&mut self) {
        self.times.lock().end(self.number, self.is_sync, instant());
    }
}

impl Disk {
    pub fn new(files: Arc<dyn FileSystem>) -> Disk {
        Disk { files, times: Arc::default() }
    }

    /// The more bytes a write may have to wait for, the longer it may take.
    pub fn begin(&self, bytes: u64, is_sync: bool) -> Writing {
        let number = self.times.lock().begin(bytes, instant());
        Writing { times: self.times.clone(), number, is_sync }
    }

    pub(crate) fn has_overdue(&self) -> bool {
        self.times.lock().has_overdue(instant())
    }

    pub(crate) fn is_slow(&self) -> bool {
        self.times.lock().is_slow()
    }

    pub(crate) fn open(&self, path: &Path, mode: Mode) -> io::Result<File> {
        let _writing = (mode != Mode::Read).then(|| self.begin(0, false));
        let file = self.files.open(path, mode)?;
        Ok(File { file, disk: self.clone(), unsynced: AtomicU64::new(0) })
    }

    /// `None` if there is no such file.
    pub(crate) fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = if_present(self.files.open(path, Mode::Read))? else { return Ok(None) };
        let mut bytes = vec![0; file.stat()?.size as usize];
        file.read_exact_at(&mut bytes, 0).map(|()| Some(bytes))
    }

    /// After a crash the file holds the old bytes or the new. One writer at a time.
    pub(crate) fn write_atomically(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let draft = path.with_extension("draft");
        let file = self.open(&draft, Mode::Replace)?;
        file.write_all_at(bytes, 0)?;
        file.sync(bytes.len() as u64)?;
        self.rename(&draft, path)?;
        self.sync_name(path)
    }

    /// `None` if there is nothing at that path.
    pub(crate) fn stat(&self, path: &Path) -> io::Result<Option<Stat>> {
        if_present(self.files.stat(path))
    }

    pub(crate) fn is_folder(&self, path: &Path) -> bool {
        self.files.stat(path).is_ok_and(|stat| stat.is_folder)
    }

    /// What cannot be looked at may well be there.
    pub(crate) fn is_absent(&self, path: &Path) -> bool {
        matches!(self.stat(path), Ok(None))
    }

    pub(crate) fn list(&self, folder: &Path) -> io::Result<Vec<(PathBuf, Stat)>> {
        self.files.list(folder)
    }

    /// A stray file in the folder's place is deleted. Its parent is not made, so a data directory
    /// that has been cleared stays gone.
    pub(crate) fn make_folder(&self, path: &Path) -> io::Result<()> {
        match self.files.stat(path) {
            Ok(found) if found.is_folder => return Ok(()),
            Ok(_) => self.remove(path)?,
            Err(_) => {}
        }
        match self.files.make_folder(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made.and_then(|()| self.sync_name(path)),
        }
    }

    /// Makes a file's name durable.
    pub(crate) fn sync_name(&self, path: &Path) -> io::Result<()> {
        let _writing = self.begin(0, true);
        self.files.sync_folder(path.parent().expect("a path in the data directory has a parent"))
    }

    pub(crate) fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let _writing = self.begin(0, false);
        self.files.rename(from, to)
    }

    /// Deletes a file, or a folder with all that is in it, if there is one.
    pub(crate) fn remove(&self, path: &Path) -> io::Result<()> {
        let _writing = self.begin(0, false);
        if_present(self.files.remove(path)).map(drop)
    }

    pub(crate) fn volume(&self, folder: &Path) -> io::Result<Volume> {
        self.files.volume(folder)
    }
}

pub(crate) struct File {
    file: Box<dyn OpenFile>,
    disk: Disk,
    /// The bytes written since the last sync. The kernel may hold a write back until they are out.
    unsynced: AtomicU64,
}

impl File {
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)
    }

    pub fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let behind = self.unsynced.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        let _writing = self.disk.begin(behind + bytes.len() as u64, false);
        self.file.write_all_at(bytes, offset)
    }

    pub fn set_len(&self, length: u64) -> io::Result<()> {
        let _writing = self.disk.begin(0, false);
        self.file.set_len(length)
    }

    /// `bytes` is how much of the file may be unsynced.
    pub fn sync(&self, bytes: u64) -> io::Result<()> {
        let _writing = self.disk.begin(bytes, true);
        self.file.sync().inspect(|()| self.unsynced.store(0, Ordering::Relaxed))
    }

    pub fn stat(&self) -> io::Result<Stat> {
        self.file.stat()
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.file.descriptor()
    }
}

pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
